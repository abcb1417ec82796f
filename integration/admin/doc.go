// Package admin tests inspection and repair on a real cluster.
package admin
