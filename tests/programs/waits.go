// Waits in a read that never ends.
package main

import "syscall"

//go:noinline
func receive(fd int) {
	syscall.Write(1, []byte("ready 0\n"))
	syscall.Syscall(syscall.SYS_READ, uintptr(fd), 0, 1) // line: receive
}

func main() {
	ends := make([]int, 2)
	syscall.Pipe(ends)
	receive(ends[0]) // line: main
}
