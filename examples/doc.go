// Package examples is the root of the runnable embeddings. They are a module of
// their own, so that their dependencies stay out of the library's.
package examples
