// Package examples builds the programs in the repository's examples directory, and runs them on a real cluster.
package examples
