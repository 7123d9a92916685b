package modeltest

import "hunch/internal/device"

// RouteCensus runs every call directly, so that it can read each layer's routes.
type RouteCensus struct {
	device.Device
	// Woken is the number of different experts in each call of Route, and Rows the sum of those calls' rows.
	Woken []int
	Rows  int
}

// Info offers no graphs, and so no row is padding.
func (d *RouteCensus) Info() device.Info {
	info := d.Device.Info()
	info.GraphRows = 0
	return info
}

// Route counts the experts that the rows choose.
func (d *RouteCensus) Route(op device.Route) {
	d.Device.Route(op)
	routes, woken := make([]device.Choice, op.Rows*op.Active), map[int32]bool{}
	_ = d.Read(device.Bytes(routes), op.Routes, 0) // the device keeps a failure for the step
	for _, choice := range routes {
		woken[choice.Expert] = true
	}
	d.Woken, d.Rows = append(d.Woken, len(woken)), d.Rows+op.Rows
}
