package provider

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// Conn returns a gRPC connection to the plugin, for a caller with stubs of its
// own. The caller must not close it.
//
// No call on it hangs on a dead or frozen plugin, and none is cut short on a
// healthy one, but for StopProvider, which the stop timeout bounds. A call that
// meets a crash fails with the code Unavailable, the exit status and the panic
// text. Later calls go to a fresh process, apart from StopProvider and streams.
//
// Leases that are opened on it are guarded like any other: it sends Configure,
// Open, Renew and Close by way of the guardian, without their metadata. It knows
// a lease by its type and private data, and always sends the provider the latest
// private data. An Open that is cancelled runs on, and its lease is closed when
// the provider answers. Unless [Provider.Adopt] says what such leases depend on,
// the guardian and Stop close the last opened first.
func (p *Provider) Conn() *grpc.ClientConn {
	p.client.Conn.Connect() // Later, a cleaner of temporary files may have removed the socket.
	return p.client.Conn
}

// interceptCall sends a call either through the guardian, or straight to the
// plugin's first process, which spares large messages the copying.
func (p *Provider) interceptCall(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	var handle func(ctx context.Context, request []byte) ([]byte, error)
	switch version := p.ProtocolVersion(); method {
	case wire.Configure.Path(version):
		handle = func(ctx context.Context, request []byte) ([]byte, error) {
			return p.answerOf(ctx, p.plugin.Configure(request))
		}
	case wire.Open.Path(version):
		handle = p.openOnConn
	case wire.Renew.Path(version):
		handle = p.renewOnConn
	case wire.Close.Path(version):
		handle = p.closeOnConn
	case wire.Interrupt.Path(version):
		ctx, cancel := context.WithTimeout(ctx, p.opts.StopTimeout)
		defer cancel()
		return p.callDirectly(ctx, func(ctx context.Context) error { return invoke(ctx, method, request, response, conn, opts...) })
	default:
		if !latch.Closed(p.Done()) {
			return p.callDirectly(ctx, func(ctx context.Context) error { return invoke(ctx, method, request, response, conn, opts...) })
		}
		handle = func(ctx context.Context, request []byte) ([]byte, error) {
			return p.answerOf(ctx, p.plugin.Call(method, request))
		}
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

func (p *Provider) callDirectly(ctx context.Context, invoke func(context.Context) error) error {
	untilEnd, cancel := p.untilDone(ctx)
	defer cancel()
	return p.explain(ctx, invoke(untilEnd))
}

// untilDone returns a context that also ends with the plugin's first process. The
// connection may outlast that, and a call may be waiting for it to come back.
func (p *Provider) untilDone(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-p.Done():
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// explain returns the end of the first process in place of the error that it gave a call.
func (p *Provider) explain(ctx context.Context, err error) error {
	code := status.Code(err)
	if ctx.Err() != nil || code != codes.Unavailable && code != codes.Canceled {
		return err
	}
	if code == codes.Unavailable && !p.attached {
		select {
		case <-p.Done():
		case <-ctx.Done():
		case <-time.After(guardian.CrashWait):
		}
	}
	if first := p.plugin.Crashes().First; first != nil {
		p.noteCrashReported()
		return p.toStatus(first)
	}
	if latch.Closed(p.Done()) {
		return status.Errorf(codes.Unavailable, "The provider %s has ended.", p.name)
	}
	return err
}

func (p *Provider) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	untilEnd, cancel := p.untilDone(ctx)
	stream, err := open(untilEnd, desc, conn, method, append(slices.Clip(opts), grpc.OnFinish(func(error) { cancel() }))...)
	if err != nil {
		cancel()
		return nil, p.explain(ctx, err)
	}
	return explainedStream{stream, func(err error) error { return p.explain(ctx, err) }}, nil
}

// An explainedStream fails with the cause of its plugin's crash.
type explainedStream struct {
	grpc.ClientStream
	explain func(error) error
}

func (s explainedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if errors.Is(err, io.EOF) {
		return err
	}
	return s.explain(err)
}

// answerOf returns the answer to a call that is about no lease of ours.
func (p *Provider) answerOf(ctx context.Context, call *guardian.Call) ([]byte, error) {
	answer, ok := call.WaitOrCancel(ctx)
	if !ok {
		return nil, gaveUpStatus(ctx)
	}
	if isCrash(answer.Err) {
		p.noteCrashReported()
	}
	return answer.Response, p.toStatus(answer.Err)
}

// toStatus makes the Err of a [guardian.Answer] a gRPC status.
func (p *Provider) toStatus(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return status.Error(codes.Unavailable, p.unanswered("A call", err)[0].Detail)
}

func gaveUpStatus(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }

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
