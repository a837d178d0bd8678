package wccl_test

import (
	"context"
	"testing"
	"time"

	"wccl"
)

func TestAReaderDoesNotHoldUpAWriter(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	comms := must(wccl.Local(ctx, []wccl.Device{cpu, cpu}, nil))
	inParallel(4, func(index int) {
		comm, mail := comms[index%2], []int32{int32(index)}
		peer := 1 - comm.Rank()
		if index >= 2 {
			time.Sleep(100 * time.Millisecond) // Both readers are waiting by now.
			check(comm.Do(ctx, wccl.Send(mail, peer)))
			return
		}
		check(comm.Do(ctx, wccl.Recv(mail, peer)))
		if mail[0] != int32(2+peer) {
			t.Errorf("rank %d got %d", comm.Rank(), mail[0])
		}
	})
	for _, comm := range comms {
		check(comm.Close())
	}
}
