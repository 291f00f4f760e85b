// Package builtin is the provider named tflease. It has two ephemeral resource
// types, tflease_vault_secret and tflease_command, and is an ordinary plugin:
// the tflease binary runs itself again to serve it.
//
// A lease's private data holds all that it takes to renew and close it, so any
// process of this provider can do either.
package builtin

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/tflease/tflease/internal/host/wire"
)

const (
	// Source is the provider's address.
	Source = "registry.terraform.io/tflease/tflease"

	// Env is the entry of the environment that makes [Main] serve the provider.
	Env = "TFLEASE_SERVE_PROVIDER=1"

	// maxRequest is what other providers accept.
	maxRequest = 256 << 20
	// window is fixed, which spares each call a ping that measures the bandwidth.
	window = 1 << 20
	// workers keep their stacks, which a new goroutine would have to grow for each
	// call. When all are busy, a call gets a goroutine of its own.
	workers = 16
)

// Main serves the provider and exits if the environment has [Env]. Otherwise it
// returns at once.
func Main() {
	name, value, _ := strings.Cut(Env, "=")
	if os.Getenv(name) != value {
		return
	}
	_ = os.Unsetenv(name) // A program that we run may be tflease. The name is valid, so this cannot fail.
	Serve()
}

// Serve serves the provider until its host shuts it down, and then exits.
func Serve() {
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  protocolVersion,
			MagicCookieKey:   wire.CookieKey,
			MagicCookieValue: wire.CookieValue,
		},
		Plugins: plugin.PluginSet{"provider": providerPlugin{}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(maxRequest), grpc.NumStreamWorkers(workers),
				grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window))...)
		},
		Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Error, JSONFormat: true}),
	})
	os.Exit(0)
}

// providerPlugin is the provider as go-plugin wants it.
type providerPlugin struct{ plugin.NetRPCUnsupportedPlugin }

func (providerPlugin) GRPCServer(_ *plugin.GRPCBroker, to *grpc.Server) error {
	// By the time of a call, go-plugin has diverted os.Stderr to the host.
	newServer(func(line string) { _, _ = os.Stderr.WriteString(line) }).register(to)
	return nil
}

func (providerPlugin) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}
