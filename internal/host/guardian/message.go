package guardian

import (
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

// Both pipes carry gob streams. The same binary is at each end, so the format
// is free to change.

// An order goes from the host to the guardian. Its ID, which the host chooses,
// names the plugin, call, lease, list, folder or command that it is about. A
// lease has the ID of the call that opened it.
type order struct {
	Kind orderKind
	ID   uint64

	// The calls have these.
	Plugin  uint64 // adoptLease too
	Method  string // callOther
	Request []byte // adoptPlugin too, for its Configure. A Renew or Close without one gets the latest private data.
	Lease   uint64 // callRenew, callClose

	Record    leaseRecord   // callOpen, adoptLease
	Private   privateData   // adoptLease
	Launch    *Launch       // startPlugin, adoptPlugin
	Grace     time.Duration // stopPlugin
	Resources []string      // defineList
	Dir       dirRecord     // guardDir
	Command   commandRecord // guardCommand
}

type orderKind int

const (
	startPlugin orderKind = iota + 1
	stopPlugin
	adoptPlugin // take over one that died with the previous guardian
	adoptLease  // and one of its leases
	defineList  // of the resources that leases depend on
	guardDir
	guardCommand
	forget // a list, folder or command
	cancelCall
	callConfigure
	callOpen
	callRenew
	callClose
	callOther
)

// A Launch says how to run a plugin.
type Launch struct {
	Spec proc.Spec

	// Running, if its Attached is set, is where the plugin already listens.
	// Spec is then not used, and the plugin is never killed.
	Running wire.Endpoint

	// Fresh has a new process close the leases of one that has died.
	Fresh bool

	Limits Limits

	// [StartPlugin] sets these.
	SocketDir string // a private folder, with a path short enough for a socket
	Logs      bool   // the host wants the plugin's output
}

// Limits bound the guardian's own work on a plugin.
type Limits struct {
	Start    time.Duration // starting and configuring a fresh process
	Open     time.Duration // from the start of an Open until a host's death leaves it unanswered
	Close    time.Duration // one Close call
	Shutdown time.Duration // all Close calls
	Exit     time.Duration // from asking the plugin to exit to killing it

	Retries     int // of a Close that failed
	Concurrency int // of Close calls; zero is the default
}

// leaseRecord is what the host knows of a lease before it is opened.
type leaseRecord struct {
	TypeName string
	// Addr and Resource are empty for a lease that was opened on the plugin's
	// connection. Nothing is known of what such a lease depends on.
	Addr, Resource string
	DependsOn      uint64   // the ID of a list, or zero
	Secrets        []string // the parts of its configuration that must not be shown
}

func (r leaseRecord) anonymous() bool { return r.Addr == "" }

// name is how messages refer to the lease.
func (r leaseRecord) name() string {
	if r.anonymous() {
		return "a lease of type " + r.TypeName
	}
	return r.Addr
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

	Job      proc.Job       // started
	Endpoint *wire.Endpoint // ready
	Text     string         // notReady, logged; answered, with a Code
	Exit     proc.Exit      // exited; stopped has only its Survivors

	// These are for answered.
	Code     codes.Code // not OK if the plugin did not answer
	Response []byte
	Change   change
	Private  privateData // the lease's, once opened or renewed
	Fresh    bool        // the call went to a fresh process, or would have
}

type reportKind int

const (
	started reportKind = iota + 1 // a process exists, be it the first or a fresh one
	ready
	notReady
	logged
	exited // the first process has ended
	stopped
	answered
)

// A change is what a call did that both sides must remember.
type change int

const (
	configured change = iota + 1
	opened
	renewed
	closed
)
