// Prints a digest of a three-rank all-reduce for each type and operator. See ../run.
package main

import (
	"context"
	"fmt"
	"unsafe"

	"wccl"
)

const size = 40008

type rank struct {
	comm    *wccl.Communicator
	in, out *wccl.Buffer[uint8]
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func printDigests[T wccl.Element](ranks []rank, allReduce func(in, out *wccl.Buffer[T], by wccl.Reduction) wccl.Call) {
	as := func(bytes *wccl.Buffer[uint8]) *wccl.Buffer[T] {
		return must(wccl.UnsafeBuffer[T](bytes.Device(), bytes.Address(), size/int(unsafe.Sizeof(T(0)))))
	}
	for _, operator := range []wccl.Operator{wccl.Sum, wccl.Prod, wccl.Max, wccl.Min, wccl.Avg} {
		var batch wccl.Batch
		for _, rank := range ranks {
			batch.Add(rank.comm, allReduce(as(rank.in), as(rank.out), operator))
		}
		check(batch.Do(context.Background()))
		var digest uint64
		bytes := make([]uint8, size)
		for _, rank := range ranks {
			check(rank.out.CopyTo(bytes))
			for _, b := range bytes {
				digest = (digest ^ uint64(b)) * 0x100000001b3
			}
		}
		fmt.Printf("%016x\n", digest)
	}
}

func main() {
	var ranks []rank
	state := uint32(1)
	for _, comm := range must(wccl.Local(context.Background(), make([]wccl.Device, 3), nil)) {
		defer comm.Close()
		bytes := make([]uint8, size)
		for i := range bytes {
			state *= 747796405
			bytes[i] = uint8(state>>24)&0xbf | 1
		}
		in, out := must(wccl.NewBuffer[uint8](comm.Device(), size)), must(wccl.NewBuffer[uint8](comm.Device(), size))
		check(in.CopyFrom(bytes))
		ranks = append(ranks, rank{comm, in, out})
	}
	printDigests[int8](ranks, wccl.AllReduce)
	printDigests[uint8](ranks, wccl.AllReduce)
	printDigests[int32](ranks, wccl.AllReduce)
	printDigests[uint32](ranks, wccl.AllReduce)
	printDigests[int64](ranks, wccl.AllReduce)
	printDigests[uint64](ranks, wccl.AllReduce)
	printDigests[wccl.F16](ranks, wccl.AllReduce)
	printDigests[float32](ranks, wccl.AllReduce)
	printDigests[float64](ranks, wccl.AllReduce)
	printDigests[wccl.BF16](ranks, wccl.AllReduce)
	printDigests[wccl.F8E4M3](ranks, wccl.AllReduce)
	printDigests[wccl.F8E5M2](ranks, wccl.AllReduce)
	printDigests[wccl.F8E4M3FNUZ](ranks, wccl.AllReduce)
	printDigests[wccl.F8E5M2FNUZ](ranks, wccl.AllReduce)
}
