module plane

go 1.24
