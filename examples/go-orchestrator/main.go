// Command go-orchestrator runs a group of worker processes that outlives its members.
//
//	go-orchestrator serve [-port 8080] [-workers 4] [-spawn=false] [-replace=false]
//	go-orchestrator work [-service http://127.0.0.1:8080]
//
// The service hands each worker a rendezvous and a rank. The workers check their group with an
// all-reduce, again and again, shrink it when one of them dies, and grow it by the worker that takes
// its place. See /status and /metrics.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, arguments []string) error {
	if len(arguments) == 0 {
		arguments = []string{""}
	}
	flags := flag.NewFlagSet(arguments[0], flag.ExitOnError)
	switch arguments[0] {
	case "serve":
		port := flags.Int("port", 8080, "the loopback port to listen on; 0 picks a free one")
		workers := flags.Int("workers", 4, "the size of the group")
		spawn := flags.Bool("spawn", true, "start the workers too")
		replace := flags.Bool("replace", true, "with -spawn, start another for each worker that is lost")
		flags.Parse(arguments[1:])
		return serve(ctx, *port, *workers, *spawn, *spawn && *replace)
	case "work":
		service := flags.String("service", "http://127.0.0.1:8080", "the address of the service")
		flags.Parse(arguments[1:])
		return work(ctx, *service)
	}
	return errors.New("usage: go-orchestrator serve|work [-help]")
}

func serve(ctx context.Context, port, workers int, spawn, replace bool) error {
	service, err := newService(workers)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	url := "http://" + listener.Addr().String()
	fmt.Println(url + "/status")

	var children sync.WaitGroup
	defer children.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{Handler: service.routes(), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	start := func() error {
		child := exec.CommandContext(ctx, os.Args[0], "work", "-service", url)
		child.Stderr = os.Stderr
		if err := child.Start(); err != nil {
			return err
		}
		children.Add(1)
		go func() {
			defer children.Done()
			child.Wait()
		}()
		return nil
	}
	for started := 0; spawn && started < workers && err == nil; started++ {
		err = start()
	}
	for err == nil {
		select {
		case <-service.vacancies:
			if replace {
				err = start()
			}
		case err = <-ended:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
