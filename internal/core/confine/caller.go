package confine

// CallerKey is the key under which a context that was given to user code names
// the call, so that Owner can know it when it calls back.
type CallerKey[T any] struct{ Owner *T }
