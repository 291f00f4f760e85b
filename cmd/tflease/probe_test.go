//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// probe is a command that survives signals and says which it got.
//
// SIGUSR1 makes it print its tally and start a new one. Sent to tflease, it
// queues behind any signal that tflease has yet to pass on, so the tally shows
// every duplicate. It repeats each line of input, and exits at "exit".
//
// The argument "no-stop" makes it survive Ctrl-Z too, and "own-group" makes it
// leave its process group.
func probe() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	switch strings.Join(os.Args[1:], "") {
	case "no-stop":
		signal.Notify(signals, unix.SIGTSTP)
	case "own-group":
		if err := unix.Setpgid(0, 0); err != nil {
			panic(err)
		}
	}
	go func() {
		if strings.Join(os.Args[1:], "") == "own-group" {
			return // a terminal would stop it for reading
		}
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if lines.Text() == "exit" {
				os.Exit(0)
			}
			fmt.Printf("read %s\n", lines.Text())
		}
	}()
	fmt.Printf("ready %d under %d\n", os.Getpid(), os.Getppid())

	var tally []string
	var report <-chan time.Time
	for giveUp := time.After(10 * patience); ; {
		select {
		case sig := <-signals:
			if sig == unix.SIGUSR1 {
				report = time.After(20 * time.Millisecond) // os/signal does not keep the order
				continue
			}
			name := strings.TrimPrefix(unix.SignalName(sig.(syscall.Signal)), "SIG")
			tally = append(tally, name)
			fmt.Printf("got %s\n", name)
		case <-report:
			fmt.Printf("tally %v\n", tally)
			tally = nil
		case <-giveUp:
			os.Exit(1)
		}
	}
}
