package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"wccl"
)

const (
	interval = 100 * time.Millisecond
	// A worker that is alive but this late counts as lost.
	patience = 30 * time.Second
)

var config = &wccl.Config{Timeout: patience}

type worker struct {
	service string
	number  int
	comm    *wccl.Communicator
	members []int // The number of each rank's worker.
	value   *wccl.Buffer[int64]
}

func work(ctx context.Context, service string) error {
	var given Assignment
	w := worker{service: service}
	if err := w.post(ctx, "/join", Hello{os.Getpid()}, &given); err != nil {
		return err
	}
	w.number = given.Number
	if err := w.run(ctx, given); err != nil {
		// No peer may be there to tell the service. If that is gone too, there is nobody to tell.
		_ = w.post(ctx, "/lost", Loss{w.number, err.Error()}, nil)
		return fmt.Errorf("worker %d: %w", w.number, err)
	}
	return nil
}

func (w *worker) run(ctx context.Context, given Assignment) error {
	if err := w.join(ctx, given); err != nil {
		return err
	}
	defer func() { w.comm.Close() }()
	for ; ctx.Err() == nil; time.Sleep(interval) {
		if err := w.check(ctx); err != nil {
			if err := w.shrink(ctx, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) join(ctx context.Context, given Assignment) error {
	for number := range given.Size {
		w.members = append(w.members, number)
	}
	devices, err := wccl.DeviceCount(wccl.Auto)
	if err != nil {
		return err
	}
	device := wccl.Device{Index: w.number % max(devices, 1)}
	if w.value, err = wccl.NewBuffer[int64](device, 1); err != nil {
		return err
	}
	w.comm, err = wccl.Join(ctx, given.ID, w.number, given.Size, device, config)
	return err
}

// check adds up a value of each member's own, and reports if the sum is right.
func (w *worker) check(ctx context.Context) error {
	valueOf := func(number int) int64 { return int64(number+1) * int64(number+1) }
	var want int64
	for _, member := range w.members {
		want += valueOf(member)
	}
	sum := []int64{valueOf(w.number)}
	start := time.Now()
	if err := w.value.CopyFrom(sum); err != nil {
		return err
	}
	if err := w.comm.Do(ctx, wccl.AllReduce(w.value, w.value, wccl.Sum)); err != nil {
		return err
	}
	if err := w.value.CopyTo(sum); err != nil {
		return err
	}
	if sum[0] != want {
		return fmt.Errorf("the sum over workers %v is %d, not %d", w.members, sum[0], want)
	}
	return w.post(ctx, "/check", Check{w.number, w.comm.Rank(), w.comm.Size(), time.Since(start).Seconds()}, nil)
}

// shrink carries on without the rank that a failure blames, and returns any other failure. If
// shrinking fails because more have died, it goes round again.
func (w *worker) shrink(ctx context.Context, err error) error {
	for range w.members {
		var failure *wccl.Error
		gone := errors.Is(err, wccl.ErrRemote) || errors.Is(err, wccl.ErrTimeout)
		if !gone || !errors.As(err, &failure) || failure.Rank < 0 {
			break
		}
		var lost, excluded, members []int
		if err := w.post(ctx, "/lost", Loss{w.members[failure.Rank], failure.Message}, &lost); err != nil {
			return err
		}
		if slices.Contains(lost, w.number) {
			return errors.New("the others went on without it")
		}
		for rank, member := range w.members {
			if slices.Contains(lost, member) {
				excluded = append(excluded, rank)
			} else {
				members = append(members, member)
			}
		}
		var smaller *wccl.Communicator
		if smaller, err = w.comm.Shrink(ctx, excluded, config); err == nil {
			w.comm.Close()
			w.comm, w.members = smaller, members
			break
		}
	}
	return err
}

func (w *worker) post(ctx context.Context, path string, message, answer any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.service+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the service refused %s: %s", path, bytes.TrimSpace(body))
	}
	return json.Unmarshal(body, &answer)
}
