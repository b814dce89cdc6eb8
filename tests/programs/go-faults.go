// Each argument is a way for a Go program to die.
package main

import (
	"errors"
	"os"
	"runtime/debug"
	"sync"
)

var (
	nowhere *int
	three   = make([]int, 3)
	index   = 5
)

//go:noinline
func fail(how string) {
	switch how {
	case "string":
		panic("out of stock")
	case "error":
		panic(errors.New("no such order"))
	case "number":
		panic(index)
	case "index":
		three[index]++
	case "nil":
		*nowhere = 1
	case "unlock":
		new(sync.Mutex).Unlock()
	case "recursion":
		debug.SetMaxStack(1 << 16)
		fail(how)
	}
}

func main() {
	if os.Args[1] != "asleep" {
		go fail(os.Args[1])
	}
	<-make(chan int)
}
