// Writes Go's profiles of itself into the working folder: `before` and `after` a change of what it
// holds, and the legacy text formats, as NAME.txt.
package main

import (
	"log"
	"os"
	"runtime"
	"runtime/pprof"
)

var released, kept []byte

//go:noinline
func shrinks() { released = make([]byte, 8<<20) }

//go:noinline
func grows() { kept = make([]byte, 2<<20) }

func write(profile, path string, debug int) {
	runtime.GC()
	file, err := os.Create(path)
	if err == nil {
		err = pprof.Lookup(profile).WriteTo(file, debug)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	runtime.MemProfileRate = 1
	shrinks()
	write("heap", "before", 0)
	released = nil
	grows()
	write("heap", "after", 0)
	for _, profile := range []string{"heap", "goroutine", "block", "mutex"} {
		write(profile, profile+".txt", 1)
	}
}
