// Goroutines whose stacks grow and move, which crashes a program that has a return probe.
package main

import (
	"fmt"
	"syscall"
	"time"
)

// A leaf has no stack check, so its first instruction runs once for each call.
//
//go:noinline
func add(a, b int) int { return a + b }

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		syscall.Getppid()
		return 0
	}
	return add(descend(depth-1), depth)
}

func main() {
	sums := make(chan int)
	// One shallow call first, so that the rest find their unwind rules ready.
	go func() { sums <- descend(1) }()
	<-sums
	time.Sleep(300 * time.Millisecond)
	for i := 0; i < 8; i++ {
		go func() { sums <- descend(500) }()
	}
	result := 0
	for i := 0; i < 8; i++ {
		result += <-sums
	}
	fmt.Println("result", result)
}
