package main

import "plane"

type Person struct {
	Name string `json:"name" default:"World" doc:"Who to greet."`
}

// The first node is the one that `plane run` starts with.
func init() {
	plane.Name = "my-plugin"
	plane.Node("greet", "Greets someone.", func(person Person) (string, error) {
		return plane.Call[string]("compose", person)
	})
	plane.Node("compose", "Writes the greeting, in a sandbox of its own.", func(person Person) (string, error) {
		return "Hello, " + person.Name + "!", nil
	})
}

// A plugin's main is never called.
func main() {}
