package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

// answerTimeout is how long a server has to say that a request has arrived.
const answerTimeout = 10 * time.Second

// Call is a request that has arrived.
type Call struct {
	conn    *net.UnixConn
	replies *json.Decoder
}

// Ask sends a request to an owner from List. Close the call afterwards.
func (o Owner) Ask(req Request) (*Call, error) {
	line, _ := json.Marshal(req) // it has only strings and booleans
	if len(line) >= maxRequest {
		return nil, fmt.Errorf("the request is longer than %d KiB", maxRequest>>10)
	}
	conn, err := net.DialTimeout("unix", o.socket(), answerTimeout)
	if err != nil {
		return nil, err
	}
	c := &Call{conn: conn.(*net.UnixConn), replies: json.NewDecoder(conn)}
	if err := c.begin(append(line, '\n')); err != nil {
		c.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("it has not answered for %s, and may be suspended", answerTimeout)
		}
		return nil, err
	}
	return c, nil
}

func (c *Call) begin(request []byte) error {
	if err := errors.Join(checkPeer(c.conn, os.Geteuid()), c.conn.SetDeadline(time.Now().Add(answerTimeout))); err != nil {
		return err
	}
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	if _, err := c.Next(); err != nil {
		return err
	}
	return c.conn.SetDeadline(time.Time{})
}

// Next waits for a reply, for as long as the server's own limits allow. It fails
// once the server has ended or the call is closed.
func (c *Call) Next() (r Reply, err error) {
	err = c.replies.Decode(&r)
	return r, err
}

// Running tells the server which command needs the leases even if this process
// dies. If the server has gone, Next says so.
func (c *Call) Running(command proc.Job) { _ = json.NewEncoder(c.conn).Encode(command) }

// Close ends the call, and a Next that is waiting.
func (c *Call) Close() { _ = c.conn.Close() }
