package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/cli/environ"
	"github.com/tflease/tflease/internal/cli/mask"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/internal/run"
)

const (
	// leftoverGrace is how long a pipe is read after the command has ended, if a
	// process that it left running keeps the pipe open.
	leftoverGrace = 500 * time.Millisecond
	// maxPipeSize is the most that an unprivileged process can make a pipe hold.
	maxPipeSize = 1 << 20
	// orderWait is how long closing waits for the command's last output, so that
	// it comes before our own.
	orderWait = 200 * time.Millisecond
	// stalledReaderWait is how long output waits for its reader after a signal.
	stalledReaderWait = 2 * time.Second
	// distinctLength is the length from which a secret is unlikely to turn up in
	// output by chance.
	distinctLength = 8
)

// maskedOutput stands between the command and this process's stdout and stderr.
// Its pipes last through restarts, which keeps the output of the runs in order.
type maskedOutput struct {
	masker         *mask.Masker
	stdout, stderr *os.File // for the command; nil for a stream that is left alone
	pipes          []*pipe
	copies         sync.WaitGroup
	copied         <-chan struct{} // nil until the command has ended
}

// startMasking sets s.masked, and returns false after an error.
func (s *session) startMasking() bool {
	s.masked = &maskedOutput{masker: mask.New()}
	var outErr, errErr error
	if sameFile(os.Stdout, os.Stderr) {
		// Two pipes would lose the order between the streams.
		s.masked.stdout, outErr = s.maskStream(os.Stdout, "output")
		s.masked.stderr = s.masked.stdout
	} else {
		s.masked.stdout, outErr = s.maskStream(os.Stdout, "stdout")
		s.masked.stderr, errErr = s.maskStream(os.Stderr, "stderr")
	}
	if err := errors.Join(outErr, errErr); err != nil {
		return s.report(failure("Cannot mask the command's output", err.Error()))
	}
	return true
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// maskStream returns a pipe that is copied to dst, or nil if dst is a terminal.
func (s *session) maskStream(dst *os.File, name string) (*os.File, error) {
	if terminal, _ := report.Detect(dst); terminal {
		s.out.Notice("The command's %s is not masked, because it is a terminal", name)
		return nil, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// If this process is killed, the command's shutdown handler must still be able to write.
	release, err := guardian.Drain(r)
	if err != nil {
		return nil, errors.Join(err, r.Close(), w.Close())
	}
	p := &pipe{r: r, w: w}
	s.masked.pipes = append(s.masked.pipes, p)
	s.masked.copies.Go(func() {
		err := s.masked.masker.Copy(dst, p)
		release()
		_ = r.Close() // If dst has failed, the command's next write gets SIGPIPE.
		switch {
		case err != nil && !errors.Is(err, syscall.EPIPE):
			s.report(failure("Cannot pass on the command's "+name, fmt.Sprintf("Some of it is lost: %v.", err)))
		case p.heldOpen:
			s.out.Notice("A process that the command left running still has its %s, which -mask no longer passes on", name)
		}
	})
	return w, nil
}

// end says that the command has ended for the last time.
func (m *maskedOutput) end() {
	for _, p := range m.pipes {
		_ = p.w.Close()
		if p.r.SetReadDeadline(time.Now().Add(leftoverGrace)) != nil { // Windows
			time.AfterFunc(leftoverGrace+stalledReaderWait, func() { _ = p.r.Close() })
		}
	}
	m.copied = background(m.copies.Wait)
	<-within(orderWait, m.copied)
}

// awaitMasked waits until the command's output is written. Like the command on
// its own, it waits for a slow reader, unless someone wants the job to end.
func (s *session) awaitMasked() {
	done := s.masked.copied
	if s.abandoned || s.status.Signal != 0 || s.losses.happened() || s.signals.Interrupted(time.Time{}) {
		done = within(stalledReaderWait, done)
	}
	i := s.signals.Await(done)
	if latch.Closed(s.masked.copied) {
		return
	}
	s.out.Notice("The end of the command's output is lost, because it was not being read")
	if i != nil && s.status.ExitCode() == 0 {
		s.status = i.Status()
	}
	s.failed.Store(true)
}

// A pipe carries one stream of the command's output.
type pipe struct {
	r, w     *os.File
	rest     *strings.Reader // what r held at its deadline
	heldOpen bool            // r had not ended by then
}

// Read reads until the pipe ends or its deadline passes. A slow reader of our own
// output can make the deadline pass early, so what the pipe holds then is read too.
func (p *pipe) Read(b []byte) (int, error) {
	if p.rest != nil {
		return p.rest.Read(b)
	}
	n, err := p.r.Read(b)
	if errors.Is(err, os.ErrClosed) { // in place of a deadline, on Windows
		p.heldOpen = true
		return n, io.EOF
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	var rest strings.Builder
	_ = p.r.SetReadDeadline(time.Now().Add(leftoverGrace)) // it worked once
	_, err = io.CopyN(&rest, p.r, maxPipeSize+1)
	p.rest, p.heldOpen = strings.NewReader(rest.String()), !errors.Is(err, io.EOF)
	return p.rest.Read(b)
}

// secretTexts returns what to mask, in every form: the secret parts of values,
// and the secrets of the run that they may have been made from.
func secretTexts(values []run.Value, settings environ.Settings, run *redact.Secrets) []string {
	var secrets redact.Secrets
	for _, v := range values {
		secrets.Add(v.Value, cty.NilVal)
	}
	secrets.AddText(settings.Decoded()...)
	var distinct []string
	given := strings.Join(settings.Texts(), "\x00")
	for _, text := range run.Texts() {
		if len(text) >= distinctLength {
			distinct = append(distinct, text)
		} else if strings.Contains(given, text) {
			secrets.AddText(text)
		}
	}
	return append(secrets.Texts(), distinct...)
}
