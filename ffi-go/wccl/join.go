package wccl

import (
	"context"
	"encoding/hex"

	"wccl/internal/ffi"
)

// UniqueID says where ranks meet, and holds their secret. As text or JSON it is hexadecimal.
type UniqueID [128]byte

// NewUniqueID opens a meeting place. This process need not be a rank, but must live until they
// have joined.
func NewUniqueID() (id UniqueID, err error) {
	bytes, err := ffi.NewUniqueID()
	copy(id[:], bytes)
	return id, translate(err)
}

// MarshalText implements [encoding.TextMarshaler].
func (id UniqueID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *UniqueID) UnmarshalText(text []byte) error {
	bytes, err := hex.AppendDecode(nil, text)
	if err != nil || len(bytes) != len(id) {
		return invalid("a unique id is %d hexadecimal digits", 2*len(id))
	}
	*id = UniqueID(bytes)
	return nil
}

// Launcher is this process's place in a job that mpirun, srun or torchrun started.
type Launcher struct {
	Rank, Size int
	LocalRank  int // Among the ranks on this host. It usually picks the GPU.
}

// DetectLauncher returns nil if no launcher started this process.
func DetectLauncher() (*Launcher, error) {
	found, err := ffi.DetectLauncher()
	if found == nil {
		return nil, translate(err)
	}
	return &Launcher{int(found.Rank), int(found.Size), int(found.LocalRank)}, nil
}

// Join joins the ranks that were given the same id, and returns once all have.
func Join(ctx context.Context, id UniqueID, rank, size int, device Device, config *Config) (*Communicator, error) {
	return joinOne(ctx, config, func(config *ffi.Config) (*ffi.Communicator, error) {
		return config.Join(id[:], int64(rank), int64(size), device.lower())
	})
}

// Connect joins at "host:port", where rank 0 listens. Ranks may start in any order.
func Connect(ctx context.Context, address string, rank, size int, device Device, config *Config) (*Communicator, error) {
	return joinOne(ctx, config, func(config *ffi.Config) (*ffi.Communicator, error) {
		return config.Connect(address, int64(rank), int64(size), device.lower())
	})
}

// FromEnv joins with the rank, size and address that a [Launcher] has set.
func FromEnv(ctx context.Context, device Device, config *Config) (*Communicator, error) {
	return joinOne(ctx, config, func(config *ffi.Config) (*ffi.Communicator, error) {
		return config.JoinFromEnv(device.lower())
	})
}

// Local makes a rank in this process for each device. A device may come more than once.
func Local(ctx context.Context, devices []Device, config *Config) ([]*Communicator, error) {
	return join(ctx, config, func(config *ffi.Config) ([]*ffi.Communicator, error) {
		return config.Local(convert(devices, Device.lower))
	})
}

// Split is called by every rank. Those with one color form a communicator, in the order of key and
// then of rank. A rank with a negative color gets nil.
func (c *Communicator) Split(ctx context.Context, color, key int, config *Config) (*Communicator, error) {
	return joinOne(ctx, config, func(config *ffi.Config) (*ffi.Communicator, error) {
		return c.inner.Split(int64(color), int64(key), config)
	})
}

// Shrink is called by every rank that is not excluded, and they form a communicator in their old
// order. It works after a failure or an abort too.
func (c *Communicator) Shrink(ctx context.Context, exclude []int, config *Config) (*Communicator, error) {
	return joinOne(ctx, config, func(config *ffi.Config) (*ffi.Communicator, error) {
		return c.inner.Shrink(widened(exclude), config)
	})
}

// Grow is called by every rank, and each keeps its number in a communicator of size ranks. At least
// one has a new id, and the others may pass nil. The newcomers give that id to [Join], as the ranks
// that follow. This communicator stays usable. After a failure, [Communicator.Shrink] it first.
func (c *Communicator) Grow(ctx context.Context, id *UniqueID, size int, config *Config) (*Communicator, error) {
	var bytes []byte
	if id != nil {
		bytes = id[:]
	}
	return joinOne(ctx, config, func(config *ffi.Config) (*ffi.Communicator, error) {
		return c.inner.Grow(bytes, int64(size), config)
	})
}

func joinOne(ctx context.Context, config *Config, form func(*ffi.Config) (*ffi.Communicator, error)) (*Communicator, error) {
	joined, err := join(ctx, config, func(config *ffi.Config) ([]*ffi.Communicator, error) {
		inner, err := form(config)
		if inner == nil {
			return nil, err
		}
		return []*ffi.Communicator{inner}, nil
	})
	if len(joined) == 0 {
		return nil, err
	}
	return joined[0], nil
}

func join(ctx context.Context, config *Config, form func(*ffi.Config) ([]*ffi.Communicator, error)) ([]*Communicator, error) {
	lowered, err := config.lower()
	if err != nil {
		return nil, translate(err)
	}
	var joined []*ffi.Communicator
	err = interruptible(ctx, lowered.Cancel, func() (err error) {
		joined, err = form(lowered)
		return err
	})
	if err != nil {
		for _, tooLate := range joined {
			tooLate.Abort()
			_ = tooLate.Close()
		}
		return nil, err
	}
	return convert(joined, func(inner *ffi.Communicator) *Communicator { return &Communicator{inner: inner} }), nil
}

func convert[From, To any](items []From, each func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = each(item)
	}
	return converted
}

func widened(values []int) []int64 {
	return convert(values, func(value int) int64 { return int64(value) })
}
