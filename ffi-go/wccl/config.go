package wccl

import (
	"strconv"
	"time"

	"wccl/internal/ffi"
)

// Transport is how data gets from one rank to another.
type Transport string

const (
	P2P  Transport = "p2p"
	SHM  Transport = "shm"
	TCP  Transport = "tcp"
	RDMA Transport = "rdma"
)

// Config is the settings of one communicator. A zero field, or a nil *Config, leaves the choice to
// the environment and then to wccl.
type Config struct {
	Transport Transport     // WCCL_TRANSPORT
	Algorithm string        // WCCL_ALGO: "oneshot", "twoshot" or "ring"
	Channel   string        // WCCL_CHANNEL: "warp" or "block"
	Blocks    int           // WCCL_BLOCKS
	Threads   int           // WCCL_THREADS
	Unroll    int           // WCCL_UNROLL
	Timeout   time.Duration // WCCL_TIMEOUT: how long a call may wait for a live peer
	Log       string        // WCCL_LOG, for the whole process
	TraceFile string        // WCCL_TRACE_FILE
	Secret    string        // WCCL_SECRET: what ranks that use [Connect] prove to each other

	GraphRegister string // WCCL_GRAPH_REGISTER: "on" or "off"
	Compress      string // WCCL_COMPRESS: "off", "int8" or "int4", the same on all ranks
}

func (c *Config) lower() (*ffi.Config, error) {
	if c == nil {
		c = &Config{}
	}
	number := func(value float64) string {
		if value == 0 {
			return ""
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return ffi.NewConfig([]ffi.Setting{
		{Name: "transport", Value: string(c.Transport)},
		{Name: "algorithm", Value: c.Algorithm},
		{Name: "compress", Value: c.Compress},
		{Name: "channel", Value: c.Channel},
		{Name: "blocks", Value: number(float64(c.Blocks))},
		{Name: "threads", Value: number(float64(c.Threads))},
		{Name: "unroll", Value: number(float64(c.Unroll))},
		{Name: "graph_register", Value: c.GraphRegister},
		{Name: "timeout", Value: number(c.Timeout.Seconds())},
		{Name: "log", Value: c.Log},
		{Name: "trace_file", Value: c.TraceFile},
		{Name: "secret", Value: c.Secret},
	})
}
