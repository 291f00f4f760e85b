package provider

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/internal/host/cache"
	"github.com/tflease/tflease/internal/host/settings"
	"github.com/tflease/tflease/internal/host/wire"
)

// WithSchemaCache keeps the provider's schemas in the folder dir, and spares a
// later run of the same unchanged binary the schema call, which takes a large
// provider seconds. Only a provider that says that the call is optional is
// cached. A folder that is missing, damaged or read-only changes no result. By
// default, and with an empty dir, nothing is cached.
func WithSchemaCache(dir string) Option {
	return func(o *settings.Provider) { o.SchemaCache = dir }
}

// A cachedSchema is a search of the cache that runs while the plugin starts.
type cachedSchema struct {
	dir, binary string
	key         cache.Key // from before the plugin was started
	found       chan *wire.CachedSchema
}

// lookUpSchema returns nil if there is no cache.
func (p *Provider) lookUpSchema(binary string) *cachedSchema {
	if p.opts.SchemaCache == "" {
		return nil
	}
	c := &cachedSchema{dir: p.opts.SchemaCache, binary: binary, found: make(chan *wire.CachedSchema, 1)}
	c.key = c.currentKey()
	go func() {
		defer close(c.found)
		var entry wire.CachedSchema
		if data, ok := cache.Read(c.dir, c.key); ok && wire.Unmarshal(data, &entry) == nil {
			c.found <- &entry
		}
	}()
	return c
}

// currentKey covers the messages' definition, because an entry holds only the
// fields that the build which wrote it knew.
func (c *cachedSchema) currentKey() cache.Key {
	return cache.Fingerprint(c.binary).For("schema " + wire.Definition)
}

// fetchSchema takes the schemas from the cache, or else asks the provider.
func (p *Provider) fetchSchema(ctx context.Context, c *cachedSchema) (_ *wire.SchemaResponse, fromCache bool, diags hcl.Diagnostics) {
	// The binary may have been replaced just before it was run.
	usable := c != nil && c.key != "" && c.currentKey() == c.key
	if usable {
		select {
		case entry := <-c.found:
			if int(entry.GetProtocolVersion()) == p.ProtocolVersion() {
				return entry.GetResponse(), true, nil
			}
		case <-ctx.Done():
		}
	}
	response := new(wire.SchemaResponse)
	diags, _ = p.invoke(ctx, wire.GetSchema, &wire.Empty{}, response)
	// A warning may be about the environment, and may quote it.
	if usable && len(diags) == 0 && response.GetServerCapabilities().GetGetProviderSchemaOptional() {
		entry := &wire.CachedSchema{ProtocolVersion: int32(p.ProtocolVersion()), Response: response}
		if data, err := proto.Marshal(entry); err == nil {
			cache.Write(c.dir, c.key, data)
		}
	}
	return response, false, diags
}
