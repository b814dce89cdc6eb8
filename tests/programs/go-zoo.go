// A goroutine in every kind of wait. With a number, also that many idle and that many blocked.
package main

import (
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

var (
	mutex          sync.Mutex
	written, read  sync.RWMutex
	group          sync.WaitGroup
	empty, unread  = make(chan int), make(chan int)
	waitsOfForeign []func()
)

func hold(held chan bool) {
	mutex.Lock()
	defer mutex.Unlock()
	written.Lock()
	read.RLock()
	close(held)
	time.Sleep(time.Hour)
	read.RUnlock()
	written.Unlock()
}

func inner[T any](from chan T) T { return <-from }
func outer() int                 { return inner(empty) + 1 }

func descend(depth int) int {
	if depth == 0 {
		return outer()
	}
	return descend(depth-1) + 1
}

func lock() {
	mutex.Lock()
	defer mutex.Unlock()
}

var waits = []func(){
	lock,
	func() { written.RLock() },
	func() { written.Lock() },
	func() { read.Lock() },
	func() { group.Wait() },
	func() { descend(30) },
	func() { unread <- 1 },
	func() { <-chan int(nil) },
	func() { select {} },
	func() {
		select {
		case <-empty:
		case <-time.After(time.Hour):
		}
	},
	func() {
		changed := sync.NewCond(new(sync.Mutex))
		changed.L.Lock()
		changed.Wait()
	},
	func() {
		reader, writer, _ := os.Pipe()
		reader.Read(make([]byte, 1))
		writer.Close()
	},
	func() {
		ends := make([]int, 2)
		syscall.Pipe(ends)
		syscall.Read(ends[0], make([]byte, 1))
	},
	func() {
		runtime.LockOSThread()
		<-empty
	},
}

func isAtRest(dump []byte) bool {
	return strings.Count(string(dump[:runtime.Stack(dump, true)]), " [run") == 1
}

func main() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	held := make(chan bool)
	go hold(held)
	<-held
	group.Add(1)
	for _, wait := range append(waits, waitsOfForeign...) {
		go wait()
	}
	crowd := 0
	if len(os.Args) > 1 {
		crowd, _ = strconv.Atoi(os.Args[1])
	}
	for i := 0; i < crowd; i++ {
		go lock()
		go outer()
	}
	for dump := make([]byte, 1<<20+crowd<<11); !isAtRest(dump); {
		time.Sleep(time.Millisecond)
	}
	runtime.GC()
	os.Stdout.WriteString("ready 0\n")
	time.Sleep(time.Hour)
}
