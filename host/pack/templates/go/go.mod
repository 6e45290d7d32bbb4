module example.com/my-plugin

go 1.24

require plane v0.0.0

replace plane => ./plane-sdk
