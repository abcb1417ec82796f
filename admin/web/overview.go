package web

import (
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard/admin"
)

const (
	// chartedTenants is as many as the style sheet has colours for.
	chartedTenants = 8
	heatLevels     = 4
)

type overviewView struct {
	admin.Overview
	Charts []chart
	Shares []share
	// Rest is the part of the worker time that went to the tenants not in Shares.
	Rest share
	Map  []nodeBox
}

// share is a tenant's part of the strip of worker time. Relative is its share over the largest.
type share struct {
	admin.TenantLoad
	Tone            string
	Start, Relative float64
}

type nodeBox struct {
	admin.NodeLoad
	Tiles []shardTile
}

type shardTile struct {
	admin.ShardLoad
	Heat int
}

func (h *Handler) overviewPage(c *call) (v overviewView, err error) {
	var tenants admin.Tenants
	var reads errgroup.Group
	reads.Go(func() (err error) {
		v.Overview, err = h.overview(c)
		return err
	})
	reads.Go(func() (err error) {
		tenants, err = c.queue.Tenants(c.r.Context(), admin.ByWork, chartedTenants)
		return err
	})
	if err := reads.Wait(); err != nil {
		return v, err
	}
	v.Charts, v.Map = charts(h.history.points(v.Queue)), shardMap(v.Overview)
	for i, t := range tenants.Top {
		if t.Share > 0 {
			v.Shares = append(v.Shares, share{t, fmt.Sprint("c", i), v.Rest.Start, t.Share / tenants.Top[0].Share})
			v.Rest.Start += t.Share
		}
	}
	v.Rest.Share = max(0, 1-v.Rest.Start)
	return v, nil
}

// shardMap groups the shards by node, and shades each by its waiting jobs against the fullest.
func shardMap(o admin.Overview) []nodeBox {
	fullest := int64(1)
	for _, s := range o.Shards {
		fullest = max(fullest, s.Waiting)
	}
	boxes := make([]nodeBox, len(o.Nodes))
	for i, node := range o.Nodes {
		boxes[i].NodeLoad = node
		for _, index := range node.Shards {
			s := o.Shards[index]
			// The root keeps one flooded shard from making all the others look empty.
			heat := math.Round(heatLevels * math.Sqrt(float64(s.Waiting)/float64(fullest)))
			boxes[i].Tiles = append(boxes[i].Tiles, shardTile{s, int(heat)})
		}
	}
	return boxes
}
