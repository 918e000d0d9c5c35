#include <DDG4/Factories.h>
#include <DDG4/Geant4EventAction.h>
#include <DDG4/Geant4GeneratorAction.h>
#include <DDG4/Geant4Kernel.h>
#include <DDG4/Geant4Primary.h>
#include <DDG4/Geant4RunAction.h>

namespace calograin {

/// Ends a run with its input, and fails where that cannot be read.
///
/// DD4hep's readers end a run cleanly only if it has no set length. Otherwise they answer the end of a file, as they
/// answer any error, with one more event that is empty. So the steering file gives the kernel no length, and this
/// action counts the events.
class InputGuard : public dd4hep::sim::Geant4GeneratorAction {
public:
  InputGuard(dd4hep::sim::Geant4Context* context, const std::string& name) : Geant4GeneratorAction(context, name) {
    declareProperty("Events", m_wanted);
    declareProperty("Masks", m_masks);
    eventAction().callAtBegin(this, &InputGuard::checkEvent);
    runAction().callAtEnd(this, &InputGuard::checkRun);
  }

  void operator()(G4Event*) override {
    if (m_read == m_wanted) {
      throw dd4hep::sim::DD4hep_End_Of_File();
    }
  }

private:
  void checkEvent(const G4Event*) {
    const auto* sources = context()->event().extension<dd4hep::sim::Geant4PrimaryEvent>();
    for (const int mask : m_masks) {
      if (sources->get(mask) == nullptr) {
        except("The input cannot be read beyond %ld events. It is damaged, or in a format that this DD4hep lacks.",
               m_read);
      }
    }
    ++m_read;
  }

  void checkRun(const G4Run*) {
    if (m_read == 0) {
      except("The input has no events, or is in a format that this DD4hep lacks.");
    }
    if (m_read < m_wanted) {
      warning("The input ends after %ld of the %ld events that were asked for.", m_read, m_wanted);
    }
  }

  /// Negative for all that there are.
  long m_wanted = -1;
  /// The labels that ddsim gives the input files' particles.
  std::vector<int> m_masks;
  long m_read = 0;
};

} // namespace calograin

namespace dd4hep::sim {
using CalograinInputGuard = calograin::InputGuard;
}
DECLARE_GEANT4ACTION(CalograinInputGuard)
