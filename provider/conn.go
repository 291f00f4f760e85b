package provider

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// Conn returns a gRPC connection to the plugin, for a caller with stubs of its
// own. Only their own contexts and Stop bound its calls. The caller must not
// close it.
//
// Leases that are opened on it are guarded like any other, with no further
// call: it sends Configure, Open, Renew and Close by way of the guardian, and
// recognises a lease by its type and private data. Those four calls carry no
// metadata. Since nothing is known of what such leases depend on, the guardian
// and Stop close the last opened first. An Open that is cancelled runs on, and
// its lease is closed when the provider answers.
func (p *Provider) Conn() *grpc.ClientConn {
	p.client.Conn.Connect() // Later, a cleaner of temporary files may have removed the socket.
	return p.client.Conn
}

// A diverter sends some of the calls on [Provider.Conn] through the guardian.
type diverter struct {
	provider *Provider
	handlers map[string]func(ctx context.Context, request []byte) ([]byte, error) // by method

	mu     sync.Mutex
	leases map[leaseKey][]*connLease // the oldest first
}

// A leaseKey is all that a Renew or Close says of its lease. Several leases may
// have the same, and then any of them will do.
type leaseKey struct{ typeName, private string }

// A connLease is a lease that was opened on [Provider.Conn].
type connLease struct {
	entry *guardian.Lease

	// A caller may go on with the private data from Open, as Terraform does for
	// Close, or use the latest that it was given.
	first, latest leaseKey

	renewing int // how many calls are in flight
	closing  bool
}

func newDiverter(p *Provider, version int) *diverter {
	d := &diverter{provider: p, leases: make(map[leaseKey][]*connLease)}
	d.handlers = map[string]func(context.Context, []byte) ([]byte, error){
		wire.Configure.Path(version): d.configure,
		wire.Open.Path(version):      d.open,
		wire.Renew.Path(version):     d.renew,
		wire.Close.Path(version):     d.close,
	}
	return d
}

func (d *diverter) intercept(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	handle := d.handlers[method]
	if handle == nil {
		return invoke(ctx, method, request, response, conn, opts...)
	}
	if ctx.Err() != nil {
		return gaveUpStatus(ctx)
	}
	codec := codecOf(opts)
	encoded, err := codec.Marshal(request)
	if err != nil {
		return status.Errorf(codes.Internal, "encoding the request: %v", err)
	}
	answer, err := handle(ctx, encoded)
	if err != nil {
		return err
	}
	if err := codec.Unmarshal(answer, response); err != nil {
		return status.Errorf(codes.Internal, "decoding the response: %v", err)
	}
	return nil
}

// codecOf returns the codec that gRPC would use for a call.
func codecOf(opts []grpc.CallOption) encoding.Codec {
	for _, opt := range slices.Backward(opts) {
		switch forced := opt.(type) {
		case grpc.ForceCodecCallOption:
			return forced.Codec
		case grpc.ForceCodecV2CallOption:
			return bytesCodec{forced.CodecV2}
		}
	}
	if registered := encoding.GetCodec(protocodec.Name); registered != nil {
		return registered
	}
	return bytesCodec{encoding.GetCodecV2(protocodec.Name)}
}

// bytesCodec has a codec of gRPC's newer kind work on plain bytes.
type bytesCodec struct{ encoding.CodecV2 }

func (c bytesCodec) Marshal(message any) ([]byte, error) {
	buffers, err := c.CodecV2.Marshal(message)
	defer buffers.Free()
	return buffers.Materialize(), err
}

func (c bytesCodec) Unmarshal(data []byte, message any) error {
	return c.CodecV2.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, message)
}

func gaveUpStatus(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }

// outcome turns the result of a wait for a call into that of a handler.
func outcome(ctx context.Context, answer guardian.Answer, ok bool) ([]byte, error) {
	if !ok {
		return nil, gaveUpStatus(ctx)
	}
	return answer.Response, answer.Err
}

func (d *diverter) configure(ctx context.Context, request []byte) ([]byte, error) {
	answer, ok := d.provider.plugin.Configure(request).WaitOrCancel(ctx)
	return outcome(ctx, answer, ok)
}

// passOn makes a call about a lease that is not on the books.
func (d *diverter) passOn(ctx context.Context, m wire.Method, request []byte) ([]byte, error) {
	p := d.provider
	answer, ok := p.plugin.Call(m.Path(p.ProtocolVersion()), request).WaitOrCancel(ctx)
	return outcome(ctx, answer, ok)
}

func (d *diverter) open(ctx context.Context, request []byte) ([]byte, error) {
	p := d.provider
	var decoded wire.ConfigRequest
	if err := wire.Unmarshal(request, &decoded); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "decoding the request: %v", err)
	}
	if !p.beginOpen() {
		return nil, status.Errorf(codes.Unavailable, "Stop has been called on %s", p.name)
	}
	var subject guardian.Subject
	subject.Addr.Resource.Resource.Type = decoded.GetTypeName()
	deadline := time.Now().Add(p.opts.callTimeout)
	call := p.plugin.Open(subject, request)
	answer, ok := call.Wait(ctx)
	if !ok {
		closed := p.closeWhenOpened(call, deadline)
		go func() {
			defer p.opening.Done() // Stop gives it a moment.
			<-closed
		}()
		return nil, gaveUpStatus(ctx)
	}
	defer p.opening.Done()
	if answer.Opened != nil {
		key := leaseKey{decoded.GetTypeName(), string(answer.Opened.Private())}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.leases[key] = append(d.leases[key], &connLease{entry: answer.Opened, first: key, latest: key})
	}
	return answer.Response, answer.Err
}

// claim finds the lease that a request is about, and lets begin mark it. It
// prefers one with no call in flight, and returns nil if none is open.
func (d *diverter) claim(request []byte, begin func(*connLease)) (found *connLease) {
	var decoded wire.LeaseRequest
	if wire.Unmarshal(request, &decoded) != nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range slices.Backward(d.leases[leaseKey{decoded.GetTypeName(), string(decoded.GetPrivate())}]) {
		if !l.closing && (found == nil || l.renewing == 0) {
			found = l
		}
		if found != nil && found.renewing == 0 {
			break
		}
	}
	if found != nil {
		begin(found)
	}
	return found
}

// unlist is called with d.mu held.
func (d *diverter) unlist(l *connLease, key leaseKey) {
	list := d.leases[key]
	for i, other := range slices.Backward(list) {
		if other == l {
			list = slices.Delete(list, i, i+1)
			break
		}
	}
	d.leases[key] = list
	if len(list) == 0 {
		delete(d.leases, key)
	}
}

func (d *diverter) renew(ctx context.Context, request []byte) (response []byte, _ error) {
	l := d.claim(request, func(l *connLease) { l.renewing++ })
	if l == nil {
		return d.passOn(ctx, wire.Renew, request)
	}
	defer func() { d.renewed(l, response != nil) }()
	call := l.entry.Renew(request)
	if call == nil {
		return d.passOn(ctx, wire.Renew, request)
	}
	answer, ok := call.Wait(ctx)
	if !ok { // The provider may rotate the private data regardless.
		time.AfterFunc(d.provider.opts.callTimeout, call.Cancel)
	}
	return outcome(ctx, answer, ok)
}

// renewed lists a lease under the private data that it has after a Renew, if
// the caller has been given the answer.
func (d *diverter) renewed(l *connLease, answered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l.renewing--
	key := leaseKey{l.first.typeName, string(l.entry.Private())}
	if !answered || key == l.latest || l.entry.Closed() {
		return
	}
	if l.latest != l.first {
		d.unlist(l, l.latest)
	}
	l.latest = key
	if key != l.first {
		d.leases[key] = append(d.leases[key], l)
	}
}

func (d *diverter) close(ctx context.Context, request []byte) ([]byte, error) {
	l := d.claim(request, func(l *connLease) { l.closing = true })
	if l == nil {
		return d.passOn(ctx, wire.Close, request)
	}
	answer, ok := l.entry.Close(ctx, request)
	d.mu.Lock()
	defer d.mu.Unlock()
	l.closing = false
	closed := l.entry.Closed()
	if closed {
		d.unlist(l, l.first)
		d.unlist(l, l.latest)
	}
	if answer.Fresh {
		d.provider.closedAfresh.Store(true)
		// Encoded messages that follow each other are decoded as one.
		answer.Response = append(answer.Response, encode(&wire.DiagnosticsResponse{Diagnostics: d.provider.freshWarning(closed)})...)
	}
	return outcome(ctx, answer, ok)
}
