package fakeprovider

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/tflease/tflease/internal/host/wire"
)

// stubbornness is how long a process lives that is meant to be killed.
const stubbornness = 10 * time.Minute

// effects are the things that a call can do before it follows its script.
var effects = []string{"gate", "freeze", "exit", "catch_sigterm", "flood", "notice", "child", "setsid_child", "bare_child"}

func (s *server6) cause(effect, name string) error {
	switch effect {
	case "gate":
		s.waitAtGate(name)
	case "freeze":
		return freeze()
	case "exit":
		os.Exit(3)
	case "catch_sigterm":
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, syscall.SIGTERM)
		go func() {
			<-caught
			os.Exit(0)
		}()
	case "flood":
		megabyte := strings.Repeat("[INFO] "+strings.Repeat("x", 1016)+"\n", 1024)
		for _, out := range []*os.File{s.stderr, os.Stdout, os.Stderr} {
			fmt.Fprint(out, megabyte)
		}
	case "notice":
		fmt.Fprintln(os.Stderr, wire.NoticeMark+name)
	case "child", "setsid_child", "bare_child":
		child := exec.Command("sleep", fmt.Sprint(stubbornness.Seconds()))
		child.Stderr = s.stderr
		if effect != "child" {
			setsid(child)
		}
		if effect == "bare_child" {
			child.Env = []string{}
		}
		if err := child.Start(); err != nil {
			return err
		}
		s.provider.write(Entry{Call: "child", Name: name, PID: child.Process.Pid})
	}
	return nil
}
