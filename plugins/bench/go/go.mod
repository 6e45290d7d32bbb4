module example.com/bench

go 1.24

require plane v0.0.0

replace plane => ../../../guest-sdk/go
