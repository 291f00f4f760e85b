// Package wire speaks the provider plugin protocol, versions 5 and 6, to a
// plugin that is already running.
package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// window is how much a plugin may send before we have read any of it.
const window = 4 << 20

// maxLine is the length from which [Client.Prints] hands a line on in pieces.
const maxLine = 64 << 10

// resubscribeDelay keeps [Client.Prints] from spinning on a stream that always fails.
const resubscribeDelay = 50 * time.Millisecond

// An Endpoint is all that it takes to call a running plugin.
type Endpoint struct {
	Network, Address string
	Version          int    // of the protocol: 5 or 6
	ServerCert       []byte // DER
	ClientCert       []byte // DER
	ClientKey        []byte // PKCS #8

	// Attached says that someone else started the plugin, for debugging. Such
	// a plugin has no TLS.
	Attached bool
}

// A Method is a call's name in protocol 5 and in protocol 6.
type Method struct{ v5, v6 string }

// The calls that tflease makes.
var (
	GetSchema          = Method{"GetSchema", "GetProviderSchema"}
	ValidateProvider   = Method{"PrepareProviderConfig", "ValidateProviderConfig"}
	Configure          = Method{"Configure", "ConfigureProvider"}
	ValidateDataSource = Method{"ValidateDataSourceConfig", "ValidateDataResourceConfig"}
	ReadDataSource     = Method{"ReadDataSource", "ReadDataSource"}
	ValidateEphemeral  = Method{"ValidateEphemeralResourceConfig", "ValidateEphemeralResourceConfig"}
	Open               = Method{"OpenEphemeralResource", "OpenEphemeralResource"}
	Renew              = Method{"RenewEphemeralResource", "RenewEphemeralResource"}
	Close              = Method{"CloseEphemeralResource", "CloseEphemeralResource"}
	Interrupt          = Method{"Stop", "StopProvider"}
	CallFunction       = Method{"CallFunction", "CallFunction"}
	UpgradeState       = Method{"UpgradeResourceState", "UpgradeResourceState"}
)

// String returns the call's name in protocol 6.
func (m Method) String() string { return m.v6 }

// Path returns the call's full gRPC name in a version of the protocol.
func (m Method) Path(version int) string {
	if version == 5 {
		return "/tfplugin5.Provider/" + m.v5
	}
	return "/tfplugin6.Provider/" + m.v6
}

// A Client is a connection to a plugin. Only their contexts bound its calls.
type Client struct {
	Conn    *grpc.ClientConn
	Version int
}

// A DialFunc makes a network connection, as [net.Dialer.DialContext] does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Dial returns a client that connects on its first call.
func Dial(e Endpoint, dial DialFunc, opts ...grpc.DialOption) (*Client, error) {
	security, err := e.credentials()
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("passthrough:///localhost", append(opts,
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return dial(ctx, e.Network, e.Address)
		}),
		grpc.WithIdleTimeout(0),
		// Fixed windows spare each call a ping that measures the bandwidth.
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		// The default of 4 MiB is less than a large provider's schema.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	)...)
	if err != nil {
		return nil, err
	}
	return &Client{Conn: conn, Version: e.Version}, nil
}

func (e Endpoint) credentials() (credentials.TransportCredentials, error) {
	if e.Attached {
		return insecure.NewCredentials(), nil
	}
	server, err := x509.ParseCertificate(e.ServerCert)
	if err != nil {
		return nil, fmt.Errorf("reading the plugin's certificate: %w", err)
	}
	key, err := x509.ParsePKCS8PrivateKey(e.ClientKey)
	if err != nil {
		return nil, fmt.Errorf("reading the client's key: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(server)
	return credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{e.ClientCert}, PrivateKey: key}},
		RootCAs:      roots,
		MinVersion:   tls.VersionTLS12,
		// The certificate is pinned, so its dates add nothing. By them, a
		// clock that is set back half a minute would lock us out.
		Time: func() time.Time { return server.NotBefore },
	}), nil
}

// Call makes one call of the provider service.
func (c *Client) Call(ctx context.Context, m Method, request, response proto.Message, opts ...grpc.CallOption) error {
	return c.Conn.Invoke(ctx, m.Path(c.Version), request, response, append(opts, grpc.ForceCodecV2(codec{}))...)
}

// CallEncoded makes a call whose request and response stay encoded. The method
// is a result of [Method.Path].
func (c *Client) CallEncoded(ctx context.Context, method string, request []byte, opts ...grpc.CallOption) (response []byte, err error) {
	err = c.Conn.Invoke(ctx, method, request, &response, append(opts, grpc.ForceCodecV2(encodedCodec{}))...)
	return response, err
}

// Shutdown asks the plugin to exit. There is no result, because a plugin that
// agrees drops the connection before it answers.
func (c *Client) Shutdown(ctx context.Context) {
	_ = c.Conn.Invoke(ctx, "/plugin.GRPCController/Shutdown", &Empty{}, &Empty{})
}

// Ping makes a health check, and returns nil if the plugin answers, whatever it says.
func (c *Client) Ping(ctx context.Context, opts ...grpc.CallOption) error {
	_, err := c.CallEncoded(ctx, "/grpc.health.v1.Health/Check", []byte{}, opts...)
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return err
	default:
		return nil
	}
}

// Prints hands on the lines that the plugin writes to os.Stdout and os.Stderr, until ctx
// ends or the client is closed. Someone must listen: go-plugin diverts both to
// this stream, and a plugin blocks once the pipe in between is full.
//
// It outlasts a lost connection. A plugin drops that of a host that has been
// suspended for two hours, and gRPC then makes another.
func (c *Client) Prints(ctx context.Context, each func(line string)) {
	var unfinished []byte // a line may come in several pieces
	split := func(piece []byte) {
		text := append(unfinished, piece...)
		unfinished = nil
		for line := range bytes.Lines(text) {
			if line[len(line)-1] != '\n' && len(line) < maxLine {
				unfinished = line
			} else {
				each(string(bytes.TrimRight(line, "\r\n")))
			}
		}
	}
	defer func() {
		if unfinished != nil {
			each(string(unfinished))
		}
	}()
	for status.Code(c.streamPrints(ctx, split)) == codes.Unavailable {
		select {
		case <-ctx.Done():
			return
		case <-time.After(resubscribeDelay):
		}
	}
}

func (c *Client) streamPrints(ctx context.Context, each func([]byte)) error {
	stream, err := c.Conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/plugin.GRPCStdio/StreamStdio", grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	// RecvMsg gives the reason for a failure of these.
	_ = stream.SendMsg(&Empty{})
	_ = stream.CloseSend()
	for {
		var piece StdioData
		if err := stream.RecvMsg(&piece); err != nil {
			return err
		}
		each(piece.GetData())
	}
}

// Unmarshal decodes a message without keeping its unknown fields.
func Unmarshal(data []byte, m proto.Message) error {
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
}

// codec is gRPC's usual codec, with [Unmarshal] for decoding.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	data, err := proto.Marshal(v.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	return Unmarshal(data.Materialize(), v.(proto.Message))
}

// encodedCodec sends a []byte and receives into a *[]byte.
type encodedCodec struct{ codec }

func (encodedCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (encodedCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}
