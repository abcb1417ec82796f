package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
)

const maxRedirects = 4

// route calls send with the primary of key, and again wherever a MOVED reply
// points. It classifies the replyError that send returns.
func (c *Client) route(ctx context.Context, key string, send func(*node) error) error {
	n, err := c.owner(ctx, Slot(key))
	if err != nil {
		return err
	}
	for redirects := 0; ; redirects++ {
		err := send(n)
		reply, refused := err.(replyError) //nolint:errorlint // a wrapped one is classified already
		if !refused {
			return err
		}
		if reply.code() == "MOVED" && redirects < maxRedirects {
			if n, err = c.redirect(n, reply); err != nil {
				return err
			}
			continue
		}
		if reply.readOnly() || reply.code() == "NOAUTH" {
			// A new connection may reach the new primary, or bring new credentials.
			n.retireConns()
		}
		if reply.transient() {
			c.doubt()
		}
		return reply.classify(n.addr)
	}
}

func (c *Client) owner(ctx context.Context, slot int) (*node, error) {
	if c.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if !c.used.Load() {
		c.used.Store(true)
	}
	v := c.view.Load()
	if v == nil {
		var err error
		if v, err = c.refresh(ctx); err != nil {
			return nil, err
		}
	}
	i := v.spans.find(slot)
	if i < 0 {
		c.doubt()
		return nil, fmt.Errorf("%w: no node serves slot %d", ErrUnavailable, slot)
	}
	return v.primaries[i].node, nil
}

// redirect returns the node that from's reply "MOVED slot host:port" names.
func (c *Client) redirect(from *node, reply replyError) (*node, error) {
	if c.mode == modeSingle || c.mode == modeSentinel {
		return nil, errors.New(from.addr + " is a node of a Redis Cluster; connect with redis.NewClusterClient")
	}
	n := c.node(announced(string(reply[strings.LastIndexByte(string(reply), ' ')+1:]), from.addr))
	n.deposed.Store(false)
	c.mu.Lock()
	c.hint = n.addr
	c.mu.Unlock()
	c.doubt()
	return n, nil
}

// announced is reachable for a "host:port" in which an IPv6 host may lack brackets.
func announced(addr, origin string) string {
	colon := strings.LastIndexByte(addr, ':')
	return reachable(strings.Trim(addr[:max(colon, 0)], "[]"), addr[colon+1:], origin)
}

// reachable returns the address of a node that the node at origin announced.
// As in go-redis, parts that mean nothing from here are taken from origin.
func reachable(host, port, origin string) string {
	originHost, originPort, err := net.SplitHostPort(origin)
	if err != nil {
		return net.JoinHostPort(host, port)
	}
	local := net.ParseIP(originHost).IsLoopback() || strings.EqualFold(originHost, "localhost") ||
		strings.HasSuffix(originHost, ".docker.internal") || originHost == ""
	if host == "" || host == "?" || net.ParseIP(host).IsLoopback() && !local {
		host = originHost
	}
	if port == "0" {
		port = originPort
	}
	return net.JoinHostPort(host, port)
}
