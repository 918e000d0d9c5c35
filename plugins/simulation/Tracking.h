#pragma once

#include <DDG4/Geant4RunAction.h>

#include <memory>
#include <string>
#include <vector>

namespace calograin {

class Gun;

/// Chooses the quickest way to track that the geometry and the physics list allow.
///
/// With no field, Geant4 does not integrate one. Unless something needs Geant4's own tracking, showers go to the
/// Tracker, and on request their low-energy particles to a sub-shower library, which is built if the cache lacks it.
class Tracking : public dd4hep::sim::Geant4RunAction {
public:
  Tracking(dd4hep::sim::Geant4Context* context, const std::string& name);
  ~Tracking() override;

  void begin(const G4Run*) override;
  void end(const G4Run*) override;

  bool used() const { return m_used; }
  /// Empty for full Geant4.
  const std::string& libraryKey() const { return m_libraryKey; }
  /// Why the library was asked for and is not used, at all or in a calorimeter.
  const std::vector<std::string>& withoutLibrary() const { return m_withoutLibrary; }

private:
  class Manager;

  std::string obstacle() const;
  void doWithoutLibrary(const std::string& reason);
  std::string keyFor(const Gun* gun) const;
  void openLibrary(const G4Event*);

  /// A reason for Geant4's own tracking that only the steering file can see.
  std::string m_obstacleHex;
  bool m_fast = false;
  std::string m_cacheHex;
  /// ddsim's settings, for the library's key.
  std::string m_settingsHex;
  double m_libraryBytes = -1;

  std::unique_ptr<Manager> m_manager;
  bool m_used = false;
  std::string m_libraryKey;
  std::vector<std::string> m_withoutLibrary;
};

} // namespace calograin
