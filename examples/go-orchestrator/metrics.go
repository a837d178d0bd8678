package main

import (
	"fmt"
	"net/http"
)

// writeMetrics writes Prometheus's text format.
func writeMetrics(w http.ResponseWriter, status Status) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	family := func(name, kind, help string, value func(Worker) any) {
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
		for _, worker := range status.Workers {
			fmt.Fprintf(w, "%s{worker=\"%d\"} %v\n", name, worker.Number, value(worker))
		}
	}
	family("wccl_worker_up", "gauge", "Whether the worker is passing its checks.", func(worker Worker) any {
		if worker.State == "healthy" {
			return 1
		}
		return 0
	})
	family("wccl_worker_group_size", "gauge", "The size of the worker's communicator.",
		func(worker Worker) any { return worker.Size })
	family("wccl_worker_checks_total", "counter", "All-reduces that gave the right sum.",
		func(worker Worker) any { return worker.Checks })
	family("wccl_worker_check_seconds_total", "counter", "Time spent in them, waiting for peers included.",
		func(worker Worker) any { return worker.Seconds })
}
