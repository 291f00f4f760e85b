package run

import (
	"sync"
	"time"

	"github.com/benbjohnson/clock"
)

// A jumpingClock is a mock that Set moves in one step. A plain one shows each timer's
// time on the way, and never fires a timer that is made just before it arrives.
type jumpingClock struct {
	*clock.Mock
	moving sync.Mutex
}

func newJumpingClock() *jumpingClock { return &jumpingClock{Mock: clock.NewMock()} }

func (c *jumpingClock) Set(t time.Time) {
	c.moving.Lock()
	defer c.moving.Unlock()
	c.Mock.Set(t)
}

func (c *jumpingClock) Now() time.Time {
	c.moving.Lock()
	defer c.moving.Unlock()
	return c.Mock.Now()
}

func (c *jumpingClock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	c.moving.Lock()
	defer c.moving.Unlock()
	return c.Mock.AfterFunc(d, f)
}
