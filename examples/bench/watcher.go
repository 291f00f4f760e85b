package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"
)

// probeWatcher measures Vault's LifetimeWatcher while it idles. A watcher renews
// as soon as it starts, so a loopback stand-in answers that once for each.
func probeWatcher(context.Context, tracker) figures {
	const n = 5000
	secret := &api.Secret{Auth: &api.SecretAuth{ClientToken: "token", Renewable: true, LeaseDuration: 3600}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(secret)
	}))
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL, HttpClient: server.Client()})
	if err != nil {
		log.Fatal(err)
	}
	if client.Address() != server.URL {
		log.Fatal("unset VAULT_AGENT_ADDR and VAULT_PROXY_ADDR")
	}
	client.ClearToken()

	var running sync.WaitGroup
	defer running.Wait()
	bytes, goroutines := memory(), runtime.NumGoroutine()
	for range n {
		watcher, err := client.NewLifetimeWatcher(&api.LifetimeWatcherInput{Secret: secret})
		if err != nil {
			log.Fatal(err)
		}
		running.Go(watcher.Start)
		defer watcher.Stop()
		select {
		case <-watcher.RenewCh():
		case err := <-watcher.DoneCh():
			log.Fatal("the watcher ended: ", err)
		case <-time.After(time.Minute):
			log.Fatal("the watcher did not renew")
		}
	}
	for range 3 {
		runtime.GC() // each one may halve a stack that the request grew
	}
	return figures{"bytes": (memory() - bytes) / n, "goroutines": float64(runtime.NumGoroutine()-goroutines) / n}
}
