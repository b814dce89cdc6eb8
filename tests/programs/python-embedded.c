// An interpreter that is in libpython, under a name that does not give it away.

int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}
