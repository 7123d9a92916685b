package cuda

import "fmt"

// version is a release of CUDA as the driver and cuda.h give it: 12060 is 12.6.
type version int

func (v version) major() int { return int(v) / 1000 }

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major(), v%1000/10) }

// explainLoading adds the likely cause to a failure to load kernels. A driver runs the machine code of any toolkit of
// its major version, but compiles no PTX that is newer than itself, and cards after Hopper have only PTX.
func explainLoading(err error, driver, toolkit version) error {
	if driver >= toolkit {
		return err
	}
	return fmt.Errorf("%w: the NVIDIA driver supports CUDA %v, and on a card newer than Hopper this build needs %v: "+
		"update the driver, or run `make cuda` with a CUDA %[2]v toolkit", err, driver, toolkit)
}

// checkBlas refuses a cuBLAS that would only say that it is not initialised.
func checkBlas(major int, driver version) error {
	if major <= driver.major() {
		return nil
	}
	return fmt.Errorf("the NVIDIA driver supports CUDA %v, and only cuBLAS %d was found: update the driver, "+
		"or install cuBLAS %d and add its folder to LD_LIBRARY_PATH", driver, major, driver.major())
}
