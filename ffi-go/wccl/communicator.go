package wccl

import (
	"context"
	"sync"

	"wccl/internal/ffi"
)

// Communicator is one rank. Every rank makes the same collectives in the same order. After the
// first failure every call returns that error, and [Communicator.Shrink] makes a fresh one.
type Communicator struct {
	inner         *ffi.Communicator
	registrations sync.Map
}

// Rank returns this rank's number, from 0.
func (c *Communicator) Rank() int { return int(c.inner.Rank()) }

// Size returns the number of ranks.
func (c *Communicator) Size() int { return int(c.inner.Size()) }

// Device returns where this rank's buffers live.
func (c *Communicator) Device() Device { return liftDevice(c.inner.Device()) }

// Transport returns the link to a peer, or "" for the rank itself and for no rank.
func (c *Communicator) Transport(peer int) Transport {
	return Transport(c.inner.Transport(uint64(peer)))
}

// Do makes the calls together, on a stream of the communicator's own, and waits for them.
func (c *Communicator) Do(ctx context.Context, calls ...Call) error {
	var batch Batch
	batch.Add(c, calls...)
	return batch.Do(ctx)
}

// Enqueue makes the calls together on a stream. On a GPU it returns once they are queued, and
// [Communicator.Synchronize] tells how they went. On the CPU they are complete.
func (c *Communicator) Enqueue(ctx context.Context, stream *Stream, calls ...Call) error {
	var batch Batch
	batch.AddOn(c, stream, calls...)
	return batch.Enqueue(ctx)
}

// Synchronize waits for every call made so far, replayed ones too, and tells whether all succeeded.
func (c *Communicator) Synchronize(ctx context.Context) error {
	return interruptible(ctx, c.Abort, c.inner.Synchronize)
}

// Err returns the first failure, or nil. It does not wait for calls under way.
func (c *Communicator) Err() error { return translate(c.inner.Status()) }

// Abort ends the calls under way, which fill their outputs with ones. It does not wait. Peers get
// an error once they wait for this rank.
func (c *Communicator) Abort() { c.inner.Abort() }

// Close waits for the calls made so far and releases everything, also when it returns their error.
// To close without waiting, abort first.
func (c *Communicator) Close() error {
	defer c.registrations.Clear()
	return translate(c.inner.Close())
}
