// For go-zoo.go: a goroutine that waits in C, and one that waits in Go, called from C.
package main

/*
#include <unistd.h>
void calledBack(void);
static void waitInC(void) { for (;;) pause(); }
static void callBack(void) { calledBack(); }
*/
import "C"

//export calledBack
func calledBack() { <-empty }

func init() {
	waitsOfForeign = []func(){func() { C.waitInC() }, func() { C.callBack() }}
}
