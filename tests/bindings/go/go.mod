module digest

go 1.24

require wccl v0.0.0

replace wccl => ../../../dist/go
