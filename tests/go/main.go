// A stock Go command. It sleeps, fills its heap, copies a file, shouts its input back and exits
// with the status that its argument names.
package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	began := time.Now()
	slept := make(chan time.Duration)
	go func() {
		time.Sleep(20 * time.Millisecond)
		slept <- time.Since(began)
	}()

	var blocks [][]byte
	for len(blocks) < 32 {
		blocks = append(blocks, bytes.Repeat([]byte{1}, 1<<20))
	}
	input, err := io.ReadAll(os.Stdin)
	check(err)
	name, err := os.ReadFile("data/name")
	check(err)
	check(os.WriteFile("data/copy", name, 0o644))
	hasSlept := <-slept >= 20*time.Millisecond
	fmt.Printf("%s %d %t %s %s\n", bytes.ToUpper(input), len(blocks), hasSlept, os.Getenv("GREETING"), name)
	// Only a replay prints the same again.
	fmt.Fprintln(os.Stderr, time.Now(), rand.Text())

	status, _ := strconv.Atoi(os.Args[1])
	os.Exit(status)
}
