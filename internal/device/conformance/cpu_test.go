package conformance
import ("testing";"hunch/internal/device";"hunch/kernels/cpu")
func TestTmp(t *testing.T){ Run(t, func() (device.Device, error){return cpu.Open(cpu.Options{})})}
