// For go-zoo.go: three goroutines that sleep in C, and one that waits in Go, called from C.
package main

/*
#include <unistd.h>
void calledBack(void);
static void waitInC(void) { for (;;) sleep(3600); }
static void callBack(void) { calledBack(); }
*/
import "C"

//export calledBack
func calledBack() { <-empty }

func sleepInC() { C.waitInC() }

func init() {
	waitsOfForeign = []func(){sleepInC, sleepInC, sleepInC, func() { C.callBack() }}
}
