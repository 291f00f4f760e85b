// Command floor is the least that a client must do for the benchmark's work:
// start the provider through go-plugin with mutual TLS, ask for its schema,
// configure it, open the leases, run `true` and close them. It reads no
// configuration, checks no hash, validates nothing and guards against nothing.
//
// For a job with no leases it only starts the provider and validates one block.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/tflease/tflease/internal/host/wire"
)

// These are the defaults of tflease run.
const opensAtOnce, closesAtOnce = 10, 256

type job struct {
	Binary, TypeName, Secret string
	Count                    int
	ProviderConfig, Config   []byte
}

type connection struct{ plugin.NetRPCUnsupportedPlugin }

func (connection) GRPCServer(*plugin.GRPCBroker, *grpc.Server) error { return errors.ErrUnsupported }

func (connection) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

func main() {
	var j job
	data, err := os.ReadFile(os.Args[len(os.Args)-1])
	err = errors.Join(err, json.Unmarshal(data, &j))
	if err == nil {
		err = j.run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (j *job) run() error {
	cmd := exec.Command(j.Binary)
	cmd.Env = []string{"TF_LOG_SDK=off", "TF_LOG_SDK_PROTO=off", "TF_LOG_SDK_FRAMEWORK=off", "TF_LOG_PROVIDER=off"}
	plugins := plugin.PluginSet{"provider": connection{}}
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			MagicCookieKey:   "TF_PLUGIN_MAGIC_COOKIE",
			MagicCookieValue: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
		},
		VersionedPlugins: map[int]plugin.PluginSet{5: plugins, 6: plugins},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Cmd:              cmd, AutoMTLS: true, Logger: hclog.NewNullLogger(),
	})
	defer client.Kill()
	protocol, err := client.Client()
	if err != nil {
		return err
	}
	return j.use(&wire.Client{Conn: protocol.(*plugin.GRPCClient).Conn, Version: client.NegotiatedVersion()})
}

func (j *job) use(c *wire.Client) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if j.Count == 0 {
		return c.Call(ctx, wire.ValidateEphemeral, &wire.ConfigRequest{TypeName: j.TypeName, Config: &wire.DynamicValue{Msgpack: j.Config}}, &wire.Empty{})
	}
	err := errors.Join(
		c.Call(ctx, wire.GetSchema, &wire.Empty{}, &wire.Empty{}),
		c.Call(ctx, wire.Configure, &wire.ConfigureRequest{Config: &wire.DynamicValue{Msgpack: j.ProviderConfig}}, &wire.Empty{}))
	if err != nil {
		return err
	}
	opened, secrets := make([]wire.OpenResponse, j.Count), make([]string, j.Count)
	err = j.each(opensAtOnce, func(i int) error {
		err := c.Call(ctx, wire.Open, &wire.ConfigRequest{TypeName: j.TypeName, Config: &wire.DynamicValue{Msgpack: j.Config}}, &opened[i])
		found, decodeErr := msgpack.NewDecoder(bytes.NewReader(opened[i].GetResult().GetMsgpack())).Query(j.Secret)
		err = errors.Join(err, decodeErr)
		if err != nil || len(found) != 1 {
			return errors.Join(errors.New("no secret was opened"), err)
		}
		secrets[i], _ = found[0].(string)
		return nil
	})
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "true")
	command.Env = []string{"SECRETS=" + strings.Join(secrets, ",")}
	return errors.Join(command.Run(), j.each(closesAtOnce, func(i int) error {
		return c.Call(ctx, wire.Close, &wire.LeaseRequest{TypeName: j.TypeName, Private: opened[i].Private}, &wire.Empty{})
	}))
}

func (j *job) each(limit int, f func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range j.Count {
		group.Go(func() error { return f(i) })
	}
	return group.Wait()
}
