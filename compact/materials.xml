<?xml version="1.0" encoding="UTF-8"?>
<!-- The prototypes' materials, and common alternatives. Fractions are by mass. -->
<materials>
  <material name="Air">
    <D type="density" unit="g/cm3" value="0.0012"/>
    <fraction n="0.754" ref="N"/>
    <fraction n="0.234" ref="O"/>
    <fraction n="0.012" ref="Ar"/>
  </material>
  <material name="Vacuum">
    <D type="density" unit="g/cm3" value="1e-12"/>
    <fraction n="1" ref="H"/>
  </material>
  <material name="Silicon">
    <D type="density" unit="g/cm3" value="2.33"/>
    <composite n="1" ref="Si"/>
  </material>
  <material name="Iron">
    <D type="density" unit="g/cm3" value="7.874"/>
    <composite n="1" ref="Fe"/>
  </material>
  <material name="Copper">
    <D type="density" unit="g/cm3" value="8.96"/>
    <composite n="1" ref="Cu"/>
  </material>
  <material name="Tungsten">
    <D type="density" unit="g/cm3" value="19.1"/>
    <composite n="1" ref="W"/>
  </material>
  <material name="Lead">
    <D type="density" unit="g/cm3" value="11.35"/>
    <composite n="1" ref="Pb"/>
  </material>
  <material name="Epoxy">
    <D type="density" unit="g/cm3" value="1.3"/>
    <composite n="15" ref="C"/>
    <composite n="44" ref="H"/>
    <composite n="7" ref="O"/>
  </material>
  <material name="CarbonFibre">
    <D type="density" unit="g/cm3" value="1.5"/>
    <fraction n="0.65" ref="C"/>
    <fraction n="0.35" ref="Epoxy"/>
  </material>
  <material name="PCB">
    <D type="density" unit="g/cm3" value="1.7"/>
    <fraction n="0.181" ref="Si"/>
    <fraction n="0.406" ref="O"/>
    <fraction n="0.278" ref="C"/>
    <fraction n="0.068" ref="H"/>
    <fraction n="0.067" ref="Br"/>
  </material>
  <!-- G4_PbWO4's composition. Under that name Geant4 would add a Birks constant, which the paper has not. -->
  <material name="PbWO4">
    <D type="density" unit="g/cm3" value="8.28"/>
    <composite n="1" ref="Pb"/>
    <composite n="1" ref="W"/>
    <composite n="4" ref="O"/>
  </material>
  <material name="Polystyrene">
    <D type="density" unit="g/cm3" value="1.06"/>
    <composite n="8" ref="C"/>
    <composite n="8" ref="H"/>
    <constant name="BirksConstant" value="0.07943*mm/MeV"/>
  </material>
</materials>
