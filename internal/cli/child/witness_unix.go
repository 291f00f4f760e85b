//go:build unix

package child

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// The witness is a shell and not this binary again, so that "killall tflease"
	// does not reach it and pass for a signal to the group. A shell also starts in
	// a millisecond, and runs its pending traps before it answers.
	witnessShell = "/bin/sh"
	// witnessTimeout is how long an answer may take on a machine under load.
	witnessTimeout = 5 * time.Second
)

// witness is a process in our group that reports the signals it gets. It exits
// when its input ends, so it does not outlive us. A nil witness knows nothing.
type witness struct {
	proc      *os.Process
	questions *os.File
	answers   *os.File
	lines     *bufio.Scanner
}

// witnessScript prints the number of each signal on a line, and an empty line
// for each line that it reads. A trap may make read fail as the end of input
// does; t tells the two apart.
func witnessScript() string {
	var b strings.Builder
	b.WriteString("trap '' TTIN TTOU; ")
	for _, sig := range relayed {
		fmt.Fprintf(&b, "trap 'echo %d; t=1' %s; ", sig, strings.TrimPrefix(signalName(sig), "SIG"))
	}
	b.WriteString(`while t=; read -r line && echo || [ "$t" ]; do :; done`)
	return b.String()
}

// startWitness returns nil if the shell cannot be started.
func startWitness(shell string) *witness {
	stdin, questions, err := os.Pipe()
	if err != nil {
		return nil
	}
	answers, stdout, err := os.Pipe()
	if err != nil {
		closeAll(stdin, questions)
		return nil
	}
	proc, err := os.StartProcess(shell, []string{"sh", "-c", witnessScript()},
		&os.ProcAttr{Dir: "/", Env: []string{}, Files: []*os.File{stdin, stdout, nil}})
	closeAll(stdin, stdout)
	if err != nil {
		closeAll(questions, answers)
		return nil
	}
	return &witness{proc: proc, questions: questions, answers: answers, lines: bufio.NewScanner(answers)}
}

// ask returns the signals that the witness has got since it was last asked. It
// reports false, then and ever after, if the witness does not answer.
func (w *witness) ask() (seen []syscall.Signal, ok bool) {
	if w == nil || w.proc == nil {
		return nil, false
	}
	// A SIGSTOP to the group may have been followed by a SIGCONT to us alone.
	// Waking the witness at once would discard a SIGTSTP that it has yet to see.
	proc := w.proc
	wake := time.AfterFunc(witnessTimeout/5, func() { _ = proc.Signal(syscall.SIGCONT) })
	defer wake.Stop()
	if _, err := w.questions.WriteString("\n"); err == nil && w.answers.SetReadDeadline(time.Now().Add(witnessTimeout)) == nil {
		for w.lines.Scan() {
			n, err := strconv.Atoi(w.lines.Text())
			if err != nil {
				return seen, true
			}
			seen = append(seen, syscall.Signal(n))
		}
	}
	w.close()
	return seen, false
}

func (w *witness) close() {
	if w == nil || w.proc == nil {
		return
	}
	closeAll(w.questions, w.answers)
	if w.proc.Kill() == nil {
		_, _ = w.proc.Wait()
	}
	w.proc = nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
