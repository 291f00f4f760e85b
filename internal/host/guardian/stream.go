package guardian

import (
	"bufio"
	"encoding/gob"
	"io"
	"runtime"
	"sync"
)

// pipeSize is what a pipe holds on Linux.
const pipeSize = 64 << 10

// An outbox writes messages to a pipe, in order, without making their senders
// wait. Those that gather during one write share the next.
type outbox[M order | report] struct {
	filled chan struct{} // wakes the writer; closed by close

	mu      sync.Mutex
	queue   []M
	written chan struct{} // closed once what is now in queue has been written, or dropped
	closed  bool
}

// newOutbox starts the writer, which drops all messages after one has failed.
// It calls ended once: with that error, or with nil when it has been closed and
// has written everything.
func newOutbox[M order | report](pipe io.Writer, ended func(error)) *outbox[M] {
	o := &outbox[M]{filled: make(chan struct{}, 1), written: make(chan struct{})}
	go func() {
		buffer := bufio.NewWriterSize(pipe, pipeSize)
		encoder := gob.NewEncoder(buffer)
		var err error
		for open := true; open; {
			_, open = <-o.filled
			runtime.Gosched() // Senders that are ready to run join this write.
			batch, written := o.take()
			if err == nil {
				err = encodeAll(encoder, buffer, batch)
				if err != nil || !open {
					ended(err)
				}
			}
			close(written)
		}
	}()
	return o
}

func encodeAll[M order | report](encoder *gob.Encoder, buffer *bufio.Writer, batch []M) error {
	for i := range batch {
		if err := encoder.Encode(&batch[i]); err != nil {
			return err
		}
	}
	return buffer.Flush()
}

func (o *outbox[M]) take() (batch []M, written chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	batch, written = o.queue, o.written
	o.queue, o.written = nil, make(chan struct{})
	return batch, written
}

// put queues messages. The channel is closed once they and all earlier ones are in
// the pipe, where they outlive their sender, or once it is certain that they never will be.
func (o *outbox[M]) put(messages ...M) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		dropped := make(chan struct{})
		close(dropped)
		return dropped
	}
	o.queue = append(o.queue, messages...)
	offer(o.filled, struct{}{})
	return o.written
}

// close ends the writer once it has written what is queued. A second call does nothing.
func (o *outbox[M]) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.closed = true
		close(o.filled)
	}
}

// receive reads messages until the pipe ends. One that was cut short by its
// sender's death is dropped whole.
func receive[M order | report](pipe io.Reader, each func(M)) {
	decoder := gob.NewDecoder(bufio.NewReaderSize(pipe, pipeSize))
	for {
		var message M
		if decoder.Decode(&message) != nil {
			return
		}
		each(message)
	}
}
