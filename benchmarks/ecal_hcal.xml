<?xml version="1.0" encoding="UTF-8"?>
<lccdd>
  <info name="ecal_hcal" title="A SiW stack in front of an iron and scintillator stack, like ILD's"/>
  <includes>
    <gdmlFile ref="../compact/elements.xml"/>
    <gdmlFile ref="../compact/materials.xml"/>
  </includes>

  <define>
    <constant name="width" value="2.4*m"/>
    <constant name="world_x" value="width"/>
    <constant name="world_y" value="width"/>
    <constant name="world_z" value="1.6*m"/>
    <constant name="tracker_region_zmax" value="5*mm"/>
    <constant name="tracker_region_rmax" value="width/2"/>
  </define>

  <readouts>
    <readout name="EcalHits">
      <segmentation type="CartesianGridXY" grid_size_x="5*mm" grid_size_y="5*mm" offset_x="2.5*mm" offset_y="2.5*mm"/>
      <id>system:8,layer:12,x:32:-16,y:-16</id>
    </readout>
    <readout name="HcalHits">
      <segmentation type="CartesianGridXY" grid_size_x="30*mm" grid_size_y="30*mm" offset_x="15*mm" offset_y="15*mm"/>
      <id>system:8,layer:12,x:32:-16,y:-16</id>
    </readout>
  </readouts>

  <detectors>
    <detector id="1" name="Ecal" type="calograin_LayeredStack" readout="EcalHits">
      <dimensions x="width" y="width" zmin="10*mm"/>
      <layer repeat="20">
        <slice material="Tungsten" thickness="2.1*mm"/>
        <slice material="PCB" thickness="1.2*mm"/>
        <slice material="Silicon" thickness="0.5*mm" sensitive="yes"/>
        <slice material="CarbonFibre" thickness="1.5*mm"/>
      </layer>
      <layer repeat="10">
        <slice material="Tungsten" thickness="4.2*mm"/>
        <slice material="PCB" thickness="1.2*mm"/>
        <slice material="Silicon" thickness="0.5*mm" sensitive="yes"/>
        <slice material="CarbonFibre" thickness="1.5*mm"/>
      </layer>
    </detector>
    <detector id="2" name="Hcal" type="calograin_LayeredStack" readout="HcalHits">
      <dimensions x="width" y="width" zmin="220*mm"/>
      <layer repeat="48">
        <slice material="Iron" thickness="20*mm"/>
        <slice material="Polystyrene" thickness="3*mm" sensitive="yes"/>
        <slice material="Air" thickness="3.5*mm"/>
      </layer>
    </detector>
  </detectors>
</lccdd>
