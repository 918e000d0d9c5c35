<lccdd>
  <!-- A small barrel and endcaps from DD4hep's own drivers, in a strong field, with a pipe in front. -->
  <info name="collider"/>
  <includes>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
    <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
  </includes>
  <define>
    <constant name="world_x" value="1*m"/><constant name="world_y" value="1*m"/><constant name="world_z" value="1*m"/>
  </define>
  <limits>
    <limitset name="Short"><limit name="step_length_max" particles="*" value="1" unit="mm"/></limitset>
  </limits>
  <readouts>
    <readout name="BarrelHits">
      <segmentation type="CartesianGridXY" grid_size_x="4*mm" grid_size_y="3*mm" offset_x="1*mm"/>
      <id>system:8,barrel:3,module:4,layer:8,slice:5,x:32:-16,y:-16</id>
    </readout>
    <readout name="EndcapHits">
      <segmentation type="PolarGridRPhi" grid_size_r="4*mm" grid_size_phi="2*deg"/>
      <id>system:8,barrel:3,module:4,layer:8,slice:5,r:32:16,phi:-16</id>
    </readout>
  </readouts>
  <detectors>
    <detector id="1" name="Barrel" type="DD4hep_EcalBarrel" readout="BarrelHits">
      <dimensions numsides="8" rmin="150*mm" z="400*mm"/>
      <staves vis=""/>
      <layer repeat="10">
        <slice material="Lead" thickness="4*mm"/>
        <slice material="Silicon" thickness="0.5*mm" sensitive="yes" limits="Short"/>
        <slice material="Air" thickness="0.5*mm"/>
      </layer>
      <layer repeat="5">
        <slice material="Lead" thickness="8*mm"/>
        <slice material="Silicon" thickness="0.5*mm" sensitive="yes" limits="Short"/>
        <slice material="Air" thickness="0.5*mm"/>
      </layer>
    </detector>
    <detector id="2" name="Endcap" type="DD4hep_PolyhedraEndcapCalorimeter2" readout="EndcapHits" reflect="true">
      <dimensions numsides="8" zmin="210*mm" rmin="40*mm" rmax="260*mm"/>
      <layer repeat="15">
        <slice material="Lead" thickness="4*mm"/>
        <slice material="Silicon" thickness="0.5*mm" sensitive="yes"/>
        <slice material="Air" thickness="0.5*mm"/>
      </layer>
    </detector>
    <detector id="3" name="Pipe" type="DD4hep_TubeSegment">
      <material name="Aluminum"/>
      <tubs rmin="100*mm" rmax="105*mm" zhalf="190*mm"/>
      <position x="0" y="0" z="0"/>
      <rotation x="0" y="0" z="0"/>
    </detector>
  </detectors>
  <fields>
    <field name="Solenoid" type="solenoid" inner_field="4*tesla" outer_field="0*tesla" zmax="500*mm" outer_radius="500*mm"/>
  </fields>
</lccdd>
