package guardian

import (
	"cmp"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Both pipes carry gob streams. The same binary is at each end, so the format
// is free to change.

// An order goes from the host to the guardian. Its ID, which the host chooses,
// names the plugin, call, lease, list, folder, command or pipe that it is about.
// A lease has the ID of the call that opened it.
type order struct {
	Kind orderKind
	ID   uint64

	// The calls have these.
	Plugin  uint64 // inheritLease too
	Method  string // callOther
	Request []byte // inheritPlugin too, for its Configure. The guardian makes that of a Renew or Close.
	Lease   uint64 // callRenew, callClose, callDiscard

	Name          leaseName      // callOpen, nameLease, inheritLease
	ConfigSecrets []string       // callOpen
	Private       privateData    // inheritLease
	RenewAt       time.Time      // inheritLease
	Launch        *Launch        // startPlugin, inheritPlugin
	Stop          *stopRecord    // stopPlugins
	Resources     []string       // defineList
	Dir           dirRecord      // guardDir
	Command       commandRecord  // guardCommand
	Secrets       *redact.Change // mirrorSecrets
}

type orderKind int

const (
	startPlugin orderKind = iota + 1
	stopPlugins
	inheritPlugin // take over one whose process died with the previous guardian
	inheritLease  // and one of its leases
	nameLease
	defineList // of the resources that leases depend on
	guardDir
	guardCommand
	guardPipe // the pipe itself comes over the file socket
	forget    // a lease, list, folder, command or pipe
	mirrorSecrets
	mirrorComplete // the host's present secrets have all been sent
	cancelCall
	callConfigure
	callOpen
	callRenew
	callClose
	callDiscard // a Close of a lease that the host never used
	callOther
)

// A Launch says how to run a plugin.
type Launch struct {
	Spec proc.Spec

	// Running, if its Attached is set, is where the plugin already listens.
	// Spec is then not used, and the plugin is never killed.
	Running wire.Endpoint

	Limits Limits

	// [StartPlugin] sets these.
	SocketDir string // a private folder, with a path short enough for a socket
	Logs      bool   // the host wants the plugin's output
}

// Limits bound the guardian's own work on a plugin.
type Limits struct {
	Start    time.Duration // starting and configuring a fresh process
	Silence  time.Duration // of a process that answers no health check; zero is no checks
	Open     time.Duration // from the start of an Open until a sweep stops waiting for it
	Renew    time.Duration // one Renew call
	Close    time.Duration // one Close call
	Shutdown time.Duration // all Close calls
	Exit     time.Duration // from asking the plugin to exit to killing it

	RenewRetries, CloseRetries int // as Retries in [renewal.Config] and [closer.Config]
	Concurrency                int // of Close calls; zero is the default
}

// merge returns limits for closing the leases of two plugins together: the
// longer times, the more retries, and the lower concurrency.
func (l Limits) merge(other Limits) Limits {
	l.Close, l.Shutdown = max(l.Close, other.Close), max(l.Shutdown, other.Shutdown)
	if l.CloseRetries == 0 || other.CloseRetries == 0 {
		l.CloseRetries = 0
	} else {
		l.CloseRetries = max(l.CloseRetries, other.CloseRetries)
	}
	l.Concurrency = cmp.Or(min(l.Concurrency, other.Concurrency), l.Concurrency, other.Concurrency)
	return l
}

func (l Limits) closerConfig() closer.Config {
	return closer.Config{CallTimeout: l.Close, Timeout: l.Shutdown, Retries: l.CloseRetries, Limit: l.Concurrency}
}

// A leaseName says which lease a lease is, and where it stands in the order of closing.
type leaseName struct {
	TypeName string
	// Addr and Resource are empty for an anonymous lease, which was opened on
	// the plugin's connection. Nothing is known of what it depends on.
	Addr, Resource string
	DependsOn      uint64 // the ID of a list, or zero
}

func (n leaseName) anonymous() bool { return n.Addr == "" }

func (n leaseName) String() string {
	if n.anonymous() {
		return "a lease of type " + n.TypeName
	}
	return n.Addr
}

// privateData keeps empty apart from absent, as the protocol does and gob does not.
type privateData struct {
	Present bool
	Data    []byte
}

func newPrivateData(data []byte) privateData { return privateData{Present: data != nil, Data: data} }

func (p privateData) bytes() []byte {
	if p.Present && p.Data == nil {
		return []byte{}
	}
	return p.Data
}

type stopRecord struct {
	Plugins   []uint64
	CloseTime time.Duration // how long the host waits for their leases to be closed
	ExitGrace time.Duration // from asking them to exit to killing them
}

type dirRecord struct {
	Path       string
	ForPlugins bool // they listen in it or run from it, so it must stay until they have stopped
}

type commandRecord struct {
	Job       proc.Job // its Root is zero until it has started
	KillAfter time.Duration
}

// A report goes from the guardian to the host, about the plugin or call with this ID.
type report struct {
	Kind reportKind
	ID   uint64

	Result    result         // answered, closeTried
	Lease     uint64         // closeTried
	Job       proc.Job       // started
	Endpoint  *wire.Endpoint // ready
	Text      string         // notReady, logged, noticed
	Crash     *Crash         // crashed
	Survivors []int          // stopped
}

type reportKind int

const (
	answered reportKind = iota + 1
	started             // a process exists, be it the first or a fresh one
	ready               // it can be called
	notReady
	logged
	noticed
	crashed
	closeTried // a sweep has made a Close call
	lingering  // the sweep only waits for the answers to Opens
	swept
	stopped
)

// A result is how a call ended.
type result struct {
	Response []byte
	Failure  *failure // set if the plugin did not answer

	Change  change
	Private privateData // the lease's, once opened or renewed
	RenewAt time.Time   // likewise

	Fresh bool // a Close went to a process that had neither opened nor renewed the lease
	Stale bool // a Close cut a Renew short
}

// A change is what a call did that both sides must remember.
type change int

const (
	configured change = iota + 1
	opened
	renewed
	unrenewable // a Renew has failed for good
	closed
)

// A failure is the error of a call, in a form that can cross the pipe.
type failure struct {
	Kind  failureKind
	Code  codes.Code // callFailed
	Text  string     // callFailed, restartFailed
	Crash *Crash     // processCrashed
}

type failureKind int

const (
	callFailed failureKind = iota
	processCrashed
	restartFailed
	pluginStopped
)
