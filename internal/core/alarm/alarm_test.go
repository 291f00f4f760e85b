package alarm

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
)

// movingMock moves just before its first timer is made, as another goroutine's Add may.
type movingMock struct {
	*clock.Mock
	by time.Duration
}

func (m *movingMock) AfterFunc(d time.Duration, f func()) *clock.Timer {
	m.Add(m.by)
	m.by = 0
	return m.Mock.AfterFunc(d, f)
}

func TestRingsOnTimeThoughTheMockMoves(t *testing.T) {
	for _, by := range []time.Duration{0, 4 * time.Second, 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var (
				mu   sync.Mutex
				rang []time.Duration
				a    *Alarm
			)
			mock := &movingMock{clock.NewMock(), by}
			a = New(mock, &mu, func() {
				defer mu.Unlock()
				rang = append(rang, a.Now().Elapsed)
			})
			mu.Lock()
			a.RingBy(10 * time.Second)
			a.RingBy(time.Minute)
			mu.Unlock()
			synctest.Wait()
			mock.Add(time.Hour)
			synctest.Wait()
			if len(rang) != 1 || rang[0] != 10*time.Second {
				t.Errorf("moved by %v, it rang at %v", by, rang)
			}
		})
	}
}
