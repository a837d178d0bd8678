module wccl

go 1.24
