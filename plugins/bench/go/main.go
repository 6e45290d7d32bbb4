// Workloads for measuring Go nodes. Invariant: every step is a child node in its own fresh sandbox.
package main

import "plane"

type Steps struct {
	N     int `json:"n" default:"1000"`
	Start int `json:"start" default:"0"`
}

type Count struct {
	Value int `json:"value"`
}

func chain(steps Steps) (value int, err error) {
	value = steps.Start
	for step := 0; step < steps.N && err == nil; step++ {
		value, err = plane.Call[int]("increment", Count{value})
	}
	return value, err
}

func fanout(steps Steps) (sum int, err error) {
	children := make([]plane.Child[int], steps.N)
	for value := range children {
		if children[value], err = plane.Spawn[int]("increment", Count{value}); err != nil {
			return 0, err
		}
	}
	for _, child := range children {
		result, err := child.Wait()
		if err != nil {
			return 0, err
		}
		sum += result
	}
	return sum, nil
}

func init() {
	plane.Name = "bench"
	plane.Node("chain", "Runs `n` steps one after another, and gives `start + n`.", chain)
	plane.Node("fanout", "Runs `n` steps in parallel, and gives the sum of 1 to `n`.", fanout)
	plane.Node("increment", "A step of `chain` and `fanout`.", func(count Count) (int, error) {
		return count.Value + 1, nil
	})
}

func main() {}
